"""The header of a safetensors file, checked so that every tensor lies inside the file."""

import json
import math
import os
from typing import Any, NamedTuple

from ._dtypes import DTYPES, DType

_PREFIX = 8  # bytes that give the length of the JSON
_MAX_JSON = 100_000_000
_MAX_DIMENSIONS = 64
_LFS_POINTER = b"version https://git-lfs"


class FormatError(ValueError):
    """A safetensors file, or a model's index, is malformed."""


class Entry(NamedTuple):
    start: int  # in the file
    end: int
    name: str
    dtype: DType
    shape: tuple[int, ...]


class Header(NamedTuple):
    text: bytes
    file_size: int

    @classmethod
    def read(cls, fd: int) -> "Header":
        file_size = os.fstat(fd).st_size
        length = int.from_bytes(os.pread(fd, _PREFIX, 0), "little")
        if length > _MAX_JSON:
            if os.pread(fd, len(_LFS_POINTER), 0) == _LFS_POINTER:
                raise FormatError("this is only a Git LFS pointer; get the weights with git lfs pull")
            raise FormatError(f"not a safetensors file: its header would have {length} bytes")
        if _PREFIX + length > file_size:
            raise FormatError(f"truncated: the header ends at byte {_PREFIX + length} of {file_size}")
        return cls(os.pread(fd, length, _PREFIX), file_size)

    def is_still_in(self, fd: int) -> bool:
        expected = len(self.text).to_bytes(_PREFIX, "little") + self.text
        return os.pread(fd, len(expected), 0) == expected

    def entries(self) -> list[Entry]:
        """Return the tensors in the order of their data, which they cover exactly."""
        data_start = _PREFIX + len(self.text)
        described = _members(self.text)
        described.pop("__metadata__", None)
        entries = sorted(_entry(name, members, data_start) for name, members in described.items())
        end = data_start
        for entry in entries:
            if entry.start != end:
                fault = "overlaps" if entry.start < end else "leaves a gap after"
                raise FormatError(f"tensor {entry.name!r} {fault} the data before it")
            end = entry.end
        if end != self.file_size:
            fault = "truncated" if end > self.file_size else "too long"
            raise FormatError(f"{fault}: the tensors end at byte {end} of {self.file_size}")
        return entries


def _members(text: bytes) -> dict[str, Any]:
    try:
        # Objects stay tuples of pairs, since a dict would hide a repeated name.
        pairs = json.loads(text.decode(), object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"the header is not JSON: {error}") from None
    if type(pairs) is not tuple:
        raise FormatError("the header is not a JSON object")
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise FormatError(f"tensor {name!r} appears twice")
        members[name] = value
    return members


def _entry(name: str, members: Any, data_start: int) -> Entry:
    try:
        fields = dict(members)
        code, shape, (start, end) = fields["dtype"], fields["shape"], fields["data_offsets"]
        dtype = DTYPES.get(code)
    except (KeyError, TypeError, ValueError):
        raise FormatError(f"tensor {name!r} needs a dtype, a shape and two data_offsets") from None
    if dtype is None:
        raise FormatError(f"tensor {name!r} has the unknown dtype {code!r}")
    if type(shape) is not list or len(shape) > _MAX_DIMENSIONS:
        raise FormatError(f"tensor {name!r} needs a shape that lists at most {_MAX_DIMENSIONS} dimensions")
    for number in (start, end, *shape):
        if type(number) is not int or number < 0:
            raise FormatError(f"tensor {name!r} has {number!r} for a dimension or an offset")
    bits = math.prod(shape) * dtype.bits
    # An empty tensor has strides too, and they must fit.
    if (bits or math.prod(filter(None, shape)) * dtype.bits) >= 1 << 63:
        raise FormatError(f"tensor {name!r} has a shape that overflows")
    if bits != (end - start) * 8:
        raise FormatError(f"tensor {name!r} is {code} {shape}, which is not the {end - start} bytes it has")
    return Entry(data_start + start, data_start + end, name, dtype, tuple(shape))

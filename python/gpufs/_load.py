"""A safetensors model as tensors over its files' own memory."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ._frameworks import VIEWS, FrameworkName
from ._mapping import Mapping, expanded, naming
from ._protocol import AttachRequest, Mode
from ._safetensors import Entry, FormatError, Header
from ._shards import find_shards
from ._span import Span

_FAST = 16  # below this alignment a matmul takes several times as long, and JAX refuses the pointer
_BEST = 256  # what the daemon aligns an offset to
_ONE_VARIANT = "if they are variants of one model, load the one that you want"


def load(
    path: str | os.PathLike[str], framework: FrameworkName = "torch", mode: Mode = "read"
) -> dict[str, Any]:
    """Return the tensors of a safetensors file, an index of shards, or a model's directory.

    They lie in the files' own memory, and each file stays attached until its last tensor is gone.
    With mode "write" a change to a tensor changes the file; "private" gives a copy that may be changed.
    """
    if framework not in VIEWS:
        raise ValueError(f"framework is one of {tuple(VIEWS)}, not {framework!r}")
    tensors: dict[str, Any] = {}
    promised = find_shards(Path(expanded(path)))
    with ExitStack() as opened:
        for shard in _one_ahead(_Shard(file, mode, opened) for file in promised):
            with _blaming(shard.path):
                found = _view(shard.map(), shard.entries, framework, mode)
                if missing := promised[shard.path] - found.keys():
                    raise FormatError(f"tensor {min(missing)!r} is in the index, but not in this file")
                if repeated := found.keys() & tensors.keys():
                    raise FormatError(f"tensor {min(repeated)!r} is in another file too; {_ONE_VARIANT}")
            tensors |= found
    return tensors


class _Shard:
    """A file whose header has been read, and which the daemon is attaching."""

    def __init__(self, path: Path, mode: Mode, opened: ExitStack) -> None:
        self.path = path
        with _blaming(path):
            # One descriptor serves for the header and the ticket, so a rename cannot come between them.
            self._file = opened.enter_context(path.open("rb", buffering=0))
            fd = self._file.fileno()
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)  # or the kernel reads megabytes ahead
            self._header = Header.read(fd)
            self.entries = self._header.entries()
            self._request = AttachRequest(fd, mode, _offset_to_align(self.entries))
            opened.callback(self._request.abandon)

    def map(self) -> Span:
        with self._file:
            span = Mapping(self._request, growable=False).span()
            if span.size != self._header.file_size or not self._header.is_still_in(self._file.fileno()):
                raise FormatError("the file changed while it was being loaded")
        return span


def _one_ahead(shards: Iterator[_Shard]) -> Iterator[_Shard]:
    """Yield each shard once the next is begun, so that the daemon works while we do."""
    current = next(shards, None)
    while current:
        following = next(shards, None)
        yield current
        current = following


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        with naming(path):
            yield
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None


def _offset_to_align(entries: list[Entry]) -> int | None:
    """Return the offset whose alignment makes the most bytes fast, and of those the most bytes best."""
    fast, best = Counter[int](), Counter[int]()
    for entry in entries:
        best[entry.start % _BEST] += entry.end - entry.start
    for offset, size in best.items():
        fast[offset % _FAST] += size
    return max(best, key=lambda offset: (fast[offset % _FAST], best[offset]), default=None)


def _view(span: Span, entries: list[Entry], framework: FrameworkName, mode: Mode) -> dict[str, Any]:
    view = VIEWS[framework]
    # A copy would not pass its writes on to the file. JAX's arrays cannot be written.
    may_copy = mode != "write" or framework == "jax"
    tensors = {}
    for start, end, name, dtype, shape in entries:
        excess = (span.address + start) % _FAST
        if excess and (may_copy or start == end):
            tensors[name] = view(span.duplicate(start, end - start), 0, shape, dtype)
        elif excess % dtype.itemsize:
            raise ValueError(f'tensor {name!r} is too misaligned to write in place; use mode="private"')
        else:
            tensors[name] = view(span, start, shape, dtype)
    return tensors

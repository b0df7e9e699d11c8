"""A whole file as a pointer and an array of bytes."""

import weakref
from contextlib import suppress
from os import PathLike
from typing import Any

from ._device import DLPACK_CPU, DLPACK_CUDA
from ._dtypes import BYTE
from ._mapping import Mapping, expanded, naming
from ._protocol import AttachRequest, Mode
from ._span import Span


def attach(path: str | PathLike[str], mode: Mode = "read") -> "Buffer":
    """Map a file's memory into this process, without a copy.

    The mode is "read", "write", or "private" for a writable copy made on the device.
    """
    with naming(path):
        return Buffer(Mapping(AttachRequest(expanded(path), mode), growable=True))


class Buffer:
    """An attached file. Array libraries see it as a one-dimensional array of uint8."""

    def __init__(self, mapping: Mapping) -> None:
        self._mapping: Mapping | None = mapping
        self._lent: Span | None = None

    @property
    def ptr(self) -> int:
        """The address of the file's first byte. It never changes."""
        return self._open().span().address

    @property
    def size(self) -> int:
        """The file's size when it was attached, or last refreshed."""
        return self._open().span().size

    def refresh(self) -> int:
        """Map what the file has grown by, and return its size. Existing arrays keep their length."""
        self._open().refresh()
        return self.size

    def sync(self) -> None:
        """Wait for this process's GPU work, and show its writes to those who have the file open."""
        self._open().sync()

    def close(self) -> None:
        """Sync, and detach the file: now, or when the last array made from this buffer is gone."""
        if self._mapping is None:
            return
        watched, self._mapping = weakref.ref(self._mapping), None
        if (still_attached := watched()) and still_attached.mode == "write":
            with suppress(ConnectionRefusedError):  # with the mount gone, nobody is left to see the writes
                still_attached.sync()

    def __enter__(self) -> "Buffer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # Its consumers hold this buffer rather than the span, so from now on closing must not unmap.
        span = self._lent = self._span_on(DLPACK_CUDA)
        # The read-only flag is never set, because PyTorch refuses it. The mapping protects the file.
        return {"version": 3, "typestr": "|u1", "shape": (span.size,), "data": (span.address, False)}

    @property
    def __array_interface__(self) -> dict[str, Any]:
        span = self._span_on(DLPACK_CPU)
        # Given an array for the data, rather than an address, NumPy holds that and not this buffer.
        return {"version": 3, "typestr": "|u1", "shape": (span.size,), "data": _bytes_of(span)}

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._open().span().device
        return device.kind, device.ordinal

    def __dlpack__(self, *, stream: object = None, **options: Any) -> object:
        span = self._open().span()
        if span.device.kind == DLPACK_CPU and options.get("max_version"):
            return _bytes_of(span).__dlpack__(**options)  # with the read-only flag
        if options.get("copy") or options.get("dl_device") not in (None, self.__dlpack_device__()):
            raise BufferError("a buffer is exported where it is, without a copy")
        return span.capsule(0, (span.size,), BYTE)

    def _open(self) -> Mapping:
        if self._mapping is None:
            raise ValueError("the buffer is closed")
        return self._mapping

    def _span_on(self, kind: int) -> Span:
        span = self._open().span()
        if span.device.kind != kind:
            raise AttributeError("this array interface is for another kind of device")
        return span


def _bytes_of(span: Span) -> Any:
    return span.array(0, (span.size,), BYTE.name)

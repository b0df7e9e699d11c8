"""An attached file in this process's address space."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from os import PathLike, fspath
from os.path import expanduser

from ._device import Device
from ._host import Host
from ._protocol import AttachRequest
from ._socket import Chunk
from ._span import Span, when_collected


class Mapping:
    """Stays mapped and attached until it is collected. Every span of it holds it, and every array a span."""

    def __init__(self, request: AttachRequest, *, growable: bool) -> None:
        self.mode = request.mode
        self._growing = threading.Lock()
        with ExitStack() as opened, ExitStack() as undo:
            self._attachment, chunks = request.answer(opened)
            undo.callback(self._attachment.detach)
            reserve = self._attachment.reserve if growable else sum(chunk.size for chunk in chunks)
            self._range = _Range(_device(self._attachment.device), reserve, writable=self.mode != "read")
            undo.callback(self._range.release)
            self._range.extend(chunks)
            when_collected(self, undo.pop_all().close)
        self._size = self._attachment.size

    def span(self) -> Span:
        """Return the file's bytes, as of the last refresh."""
        mapped = self._range
        return Span(mapped.device, mapped.base + self._attachment.skew, self._size, mapped.writable, self)

    def refresh(self) -> None:
        with self._growing, ExitStack() as opened:
            size, chunks = self._attachment.refresh(self._range.chunks, opened)
            self._range.extend(chunks)
            self._size = size

    def sync(self) -> None:
        self._range.device.wait()
        self._attachment.sync()


class _Range:
    """Reserved addresses, with chunks mapped end to end from the first."""

    def __init__(self, device: Device, size: int, writable: bool) -> None:
        self.device = device
        self.size = size
        self.writable = writable
        self.base = device.reserve(size)
        self.chunks = 0
        self.mapped = 0

    def extend(self, chunks: list[Chunk]) -> None:
        end = self.mapped + sum(chunk.size for chunk in chunks)
        if end > self.size:
            raise MemoryError("the file has outgrown the addresses reserved for it; attach it again")
        if chunks:
            self.device.map(self.base + self.mapped, chunks, self.writable)
            self.chunks, self.mapped = self.chunks + len(chunks), end

    def release(self) -> None:
        self.device.release(self.base, self.size, self.mapped)


@cache
def _device(name: str) -> Device:
    if name == "host":
        return Host()
    from ._cuda import GPU

    return GPU(name)


def expanded(path: str | PathLike[str]) -> str:
    """Expand a leading ~ as the shell would. Path.expanduser refuses a file whose name starts with one."""
    return expanduser(path)  # noqa: PTH111


@contextmanager
def naming(path: str | PathLike[str]) -> Iterator[None]:
    """Put a file's name in errors from the daemon, which knows only a ticket."""
    try:
        yield
    except OSError as error:
        if error.errno is not None:
            error.filename = fspath(path)
        raise

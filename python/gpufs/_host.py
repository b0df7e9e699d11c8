"""The host device, whose chunks are memfds."""

import ctypes
import mmap
import os

from ._device import DLPACK_CPU
from ._socket import Chunk

# The mmap module cannot map at a given address, and lacks the constants for it.
_PROT_NONE = 0
_MAP_FIXED = 0x10
_MAP_FAILED = ctypes.c_void_p(-1).value
_CACHE_LINE = 64

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *3 * [ctypes.c_int], ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.aligned_alloc.argtypes = [ctypes.c_size_t, ctypes.c_size_t]
_libc.free.argtypes = [ctypes.c_void_p]
_libc.mmap.restype = _libc.aligned_alloc.restype = ctypes.c_void_p


class Host:
    kind = DLPACK_CPU
    ordinal = 0

    def reserve(self, size: int) -> int:
        return _checked(_libc.mmap(None, size, _PROT_NONE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0))

    def map(self, address: int, chunks: list[Chunk], writable: bool) -> None:
        protection = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
        for size, fd in chunks:
            _checked(_libc.mmap(address, size, protection, mmap.MAP_SHARED | _MAP_FIXED, fd, 0))
            address += size

    def release(self, address: int, size: int, mapped: int) -> None:
        _libc.munmap(address, size)

    def duplicate(self, address: int, size: int) -> int:
        copy = _checked(_libc.aligned_alloc(_CACHE_LINE, (size // _CACHE_LINE + 1) * _CACHE_LINE))
        ctypes.memmove(copy, address, size)
        return copy

    def free(self, address: int) -> None:
        _libc.free(address)

    def wait(self) -> None:
        """A processor's stores need no waiting for."""


def _checked(address: int | None) -> int:
    if address is None or address == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return address

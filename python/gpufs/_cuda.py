"""An NVIDIA GPU, through the driver API. Imported only when a mount is on one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from ._device import DLPACK_CUDA, DeviceError
from ._socket import Chunk

try:
    from cuda.bindings import driver as cu
except ImportError as error:
    raise DeviceError("a mount on a GPU needs NVIDIA's bindings: pip install cuda-bindings") from error

_POSIX_FD = cu.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR


class GPU:
    """A GPU's primary context, which is the one that PyTorch, CuPy and JAX use."""

    kind = DLPACK_CUDA

    def __init__(self, uuid: str) -> None:
        self.ordinal = _find(uuid)
        self._context = _call(cu.cuDevicePrimaryCtxRetain, _call(cu.cuDeviceGet, self.ordinal))
        self._read_only = self._access(cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READ)
        self._read_write = self._access(cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE)

    def reserve(self, size: int) -> int:
        with self._current():
            return int(_call(cu.cuMemAddressReserve, size, 0, 0, 0))

    def map(self, address: int, chunks: list[Chunk], writable: bool) -> None:
        access = self._read_write if writable else self._read_only
        mapped = 0
        with self._current():
            try:
                for chunk in chunks:
                    _map_chunk(address + mapped, chunk)
                    mapped += chunk.size
                _call(cu.cuMemSetAccess, address, mapped, [access], 1)
            except BaseException:
                cu.cuMemUnmap(address, mapped)
                raise

    def release(self, address: int, size: int, mapped: int) -> None:
        self.wait()  # cuMemUnmap does not
        with self._current():
            if mapped:
                _call(cu.cuMemUnmap, address, mapped)
            _call(cu.cuMemAddressFree, address, size)

    def duplicate(self, address: int, size: int) -> int:
        with self._current():
            copy = _call(cu.cuMemAlloc, max(size, 1))
            _call(cu.cuMemcpyDtoD, copy, address, size)
            _call(cu.cuStreamSynchronize, 0)
            return int(copy)

    def free(self, address: int) -> None:
        self.wait()
        with self._current():
            _call(cu.cuMemFree, address)

    def wait(self) -> None:
        with self._current():
            _call(cu.cuCtxSynchronize)

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Borrow the calling thread, and leave its own context as it was."""
        _call(cu.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            cu.cuCtxPopCurrent()

    def _access(self, flags: Any) -> Any:
        access = cu.CUmemAccessDesc()
        access.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        access.location.id = self.ordinal
        access.flags = flags
        return access


def _map_chunk(address: int, chunk: Chunk) -> None:
    handle = _call(cu.cuMemImportFromShareableHandle, chunk.fd, _POSIX_FD)
    try:
        _call(cu.cuMemMap, address, chunk.size, 0, handle, 0)
    finally:
        _call(cu.cuMemRelease, handle)


def _find(uuid: str) -> int:
    """Return a GPU's ordinal, which CUDA_VISIBLE_DEVICES makes different in each process."""
    problem = f"the file is on {uuid}, which this process cannot see"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        problem += f" with CUDA_VISIBLE_DEVICES={visible!r}"
    try:
        _call(cu.cuInit, 0)
        devices = [_call(cu.cuDeviceGet, ordinal) for ordinal in range(_call(cu.cuDeviceGetCount))]
    except RuntimeError as error:  # which is also how the bindings report a missing driver
        raise DeviceError(f"{problem}: {error}") from error
    # Before CUDA 13 the bare name gives a MIG instance its parent's UUID, unlike the daemon's call.
    uuid_of = getattr(cu, "cuDeviceGetUuid_v2", cu.cuDeviceGetUuid)
    for ordinal, device in enumerate(devices):
        if UUID(bytes=_call(uuid_of, device).bytes) == UUID(uuid.partition("-")[2]):
            return ordinal
    raise DeviceError(problem)


def _call(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != cu.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"{function.__name__}: {status.name}")
    return results[0] if results else None

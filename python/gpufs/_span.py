"""A range of device memory that keeps its owner alive, and the arrays that lie in it."""

import ctypes
import os
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._device import Device
from ._dtypes import DType

Shape = tuple[int, ...]


class _DLTensor(ctypes.Structure):
    """The first fields of DLPack's struct of that name."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("dtype_code", ctypes.c_uint8),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class Span:
    def __init__(self, device: Device, address: int, size: int, writable: bool, owner: object) -> None:
        self.device = device
        self.address = address
        self.size = size
        self.writable = writable
        interface = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, False)}
        # Kept as a memoryview, since printing an array would read GPU addresses on the CPU.
        self._bytes = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).data

    def array(self, offset: int, shape: Shape, dtype: DTypeLike) -> NDArray[Any]:
        """View part of a span on the host device."""
        array: NDArray[Any] = np.ndarray(shape, dtype, self._bytes, offset)
        array.flags.writeable = self.writable
        return array

    def capsule(self, offset: int, shape: Shape, dtype: DType) -> object:
        """Export part of the span through DLPack.

        NumPy checks the bounds and makes the capsule, without touching the memory, and we correct the
        device and the type. So the deleter is NumPy's, in C, and safe on any thread and at exit.
        """
        capsule = np.ndarray(shape, _UNSIGNED[dtype.itemsize], self._bytes, offset).__dlpack__()
        tensor = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
        tensor.device_type, tensor.device_id = self.device.kind, self.device.ordinal
        tensor.dtype_code = dtype.dlpack_code
        return capsule

    def duplicate(self, offset: int, size: int) -> "Span":
        """Copy part of the span to well aligned memory of this process's own."""
        owner = _Duplicate()
        address = self.device.duplicate(self.address + offset, size)
        when_collected(owner, self.device.free, address)
        return Span(self.device, address, size, self.writable, owner)


class _Duplicate:
    """Lives as long as the arrays over a copy."""


def when_collected(owner: object, release: Callable[..., object], *arguments: object) -> None:
    """Call `release` when `owner` is collected.

    Not at exit, when other threads may still use the memory, and the kernel releases it anyway. And not
    in a forked child, which cannot call CUDA and must not end its parent's attachment.
    """
    pid = os.getpid()

    def release_if_ours() -> None:
        if os.getpid() == pid:
            release(*arguments)

    weakref.finalize(owner, release_if_ours).atexit = False  # type: ignore[misc, unused-ignore]

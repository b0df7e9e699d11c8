"""Each array library's way to view memory that it does not own. None is imported until it is used."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from ._device import DLPACK_CPU, DLPACK_CUDA
from ._dtypes import BYTE, DType
from ._span import Shape, Span

FrameworkName = Literal["torch", "cupy", "jax", "numpy"]
View = Callable[[Span, int, Shape, DType], Any]


def _torch(span: Span, offset: int, shape: Shape, dtype: DType) -> Any:
    """Give each tensor a storage of its own, so that saving or copying one leaves the others out."""
    import torch.utils.dlpack

    if dtype.bits >= 8 and not dtype.name.startswith("float8"):
        return torch.utils.dlpack.from_dlpack(span.capsule(offset, shape, dtype))
    # PyTorch has had these types for longer than its DLPack has.
    if not hasattr(torch, dtype.name):
        raise TypeError(f"this PyTorch has no {dtype.name}")
    if dtype.bits == 4:
        if shape[-1] % 2:
            raise TypeError(f"PyTorch's {dtype.name} needs an even last dimension")
        shape = (*shape[:-1], shape[-1] // 2)
    return _torch(span, offset, shape, BYTE).view(getattr(torch, dtype.name))


def _cupy(span: Span, offset: int, shape: Shape, dtype: DType) -> Any:
    if span.device.kind != DLPACK_CUDA:
        raise TypeError('CuPy needs a mount on a GPU; use framework="numpy" on the host device')
    import cupy

    memory = cupy.cuda.UnownedMemory(span.address, span.size, span, span.device.ordinal)
    return cupy.ndarray(shape, _numpy_dtype(dtype.name), cupy.cuda.MemoryPointer(memory, offset))


def _jax(span: Span, offset: int, shape: Shape, dtype: DType) -> Any:
    import jax

    _numpy_dtype(dtype.name)  # JAX has the same types
    with jax.enable_x64(True):  # or it would narrow them, in a copy
        return jax.dlpack.from_dlpack(_Exporter(span, span.capsule(offset, shape, dtype)))


def _numpy(span: Span, offset: int, shape: Shape, dtype: DType) -> Any:
    if span.device.kind != DLPACK_CPU:
        raise TypeError('NumPy cannot view GPU memory; use framework="cupy"')
    return span.array(offset, shape, _numpy_dtype(dtype.name))


class _Exporter(NamedTuple):
    span: Span
    capsule: object

    def __dlpack__(self, **options: object) -> object:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.span.device.kind, self.span.device.ordinal


@cache
def _numpy_dtype(name: str) -> Any:
    if name in np.sctypeDict:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(f"NumPy has no {name}; ml_dtypes adds bfloat16 and the float8 types") from None
    if not hasattr(ml_dtypes, name):
        raise TypeError(f"neither NumPy nor ml_dtypes has {name}")
    return np.dtype(getattr(ml_dtypes, name))


VIEWS: dict[FrameworkName, View] = {"torch": _torch, "cupy": _cupy, "jax": _jax, "numpy": _numpy}

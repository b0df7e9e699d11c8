"""Map gpufs files as GPU arrays, and load safetensors models without a copy."""

from ._buffer import Buffer, attach
from ._device import DeviceError
from ._frameworks import FrameworkName
from ._load import load
from ._protocol import Mode
from ._safetensors import FormatError

__all__ = ["Buffer", "DeviceError", "FormatError", "FrameworkName", "Mode", "attach", "load"]

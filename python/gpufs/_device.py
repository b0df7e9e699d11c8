"""What a client needs of the device that holds a mount's memory."""

from typing import Protocol

from ._socket import Chunk

DLPACK_CPU = 1
DLPACK_CUDA = 2


class DeviceError(RuntimeError):
    """This process cannot use the mount's GPU, or the driver refused a call."""


class Device(Protocol):
    kind: int  # as DLPack numbers them
    ordinal: int

    def reserve(self, size: int) -> int:
        """Return the address of a range with no memory behind it."""

    def map(self, address: int, chunks: list[Chunk], writable: bool) -> None:
        """Map one or more chunks end to end. After a failure it may be tried again."""

    def release(self, address: int, size: int, mapped: int) -> None:
        """Give up a reservation, and the bytes mapped at its start, once no work uses them."""

    def duplicate(self, address: int, size: int) -> int:
        """Return the address of a well aligned copy."""

    def free(self, address: int) -> None:
        """Free a duplicate, once no work uses it."""

    def wait(self) -> None:
        """Return when the work that this process has started is finished."""

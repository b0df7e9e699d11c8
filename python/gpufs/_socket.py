"""One request and its reply on a mount's control socket."""

import array
import errno
import json
import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

PATIENCE = 120.0  # seconds to wait for a daemon that is busy or restarting

_VERSION = 1
_MAX_MESSAGE = 64 << 10
_FD_SPACE = socket.CMSG_SPACE(253 * array.array("i").itemsize)
# ECONNABORTED ends a call on the mount that was in flight when the daemon died.
_TRANSIENT = {errno.EAGAIN, errno.ECONNABORTED, errno.ECONNRESET, errno.EPIPE, errno.ESTALE}
_MAX_STALE = 10  # a restart spoils one ticket; only another mount's daemon refuses so many


class Chunk(NamedTuple):
    size: int
    fd: int


class Reply(NamedTuple):
    fields: dict[str, Any]
    fds: list[int]
    chunks: list[Chunk]


def locate(published: str) -> str:
    """Return the path at which this process reaches the socket that a mount publishes."""
    override = os.environ.get("GPUFS_SOCKET")
    if override and Path(override).is_dir():
        return str(Path(override, Path(published).name))
    return override or published


def send(address: str, fields: dict[str, Any], patience: float = PATIENCE) -> socket.socket:
    """Send a request, and return the connection on which to `receive` its reply."""
    with ExitStack() as undo:
        connection = undo.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        connection.settimeout(patience)
        try:
            connection.connect(address)
        except (FileNotFoundError, ConnectionRefusedError) as error:
            problem = f"the mount has ended, or its socket {address} is elsewhere here (set GPUFS_SOCKET)"
            raise ConnectionRefusedError(errno.ECONNREFUSED, problem) from error
        connection.send(json.dumps({"version": _VERSION, **fields}).encode(), socket.MSG_NOSIGNAL)
        undo.pop_all()
        return connection


def receive(connection: socket.socket, opened: ExitStack) -> Reply:
    """Read a whole reply, whose descriptors `opened` will close, and hang up."""
    with connection, ExitStack() as received:
        reply = Reply(*_next_message(connection, received), chunks=[])
        while len(reply.chunks) < reply.fields.get("chunks", 0):
            batch, fds = _next_message(connection, received)
            reply.chunks.extend(Chunk(size, fd) for size, fd in zip(batch["sizes"], fds, strict=True))
        opened.enter_context(received.pop_all())
        return reply


def persist(attempt: Callable[[], T], patience: float = PATIENCE) -> T:
    """Repeat an attempt for as long as the daemon is busy or restarting."""
    deadline = time.monotonic() + patience
    stale = 0
    while True:
        try:
            return attempt()
        except OSError as error:
            if error.errno not in _TRANSIENT or time.monotonic() > deadline:
                raise
            stale += error.errno == errno.ESTALE
            if stale == _MAX_STALE:
                problem = f"{error.strerror}; does GPUFS_SOCKET name another mount's socket?"
                raise OSError(errno.ESTALE, problem) from None
        time.sleep(0.005)


def _next_message(connection: socket.socket, received: ExitStack) -> tuple[dict[str, Any], list[int]]:
    message, ancillary, flags, _ = connection.recvmsg(_MAX_MESSAGE, _FD_SPACE, socket.MSG_CMSG_CLOEXEC)
    fds = [fd for _, _, packed in ancillary for fd in array.array("i", packed)]
    for fd in fds:
        received.callback(os.close, fd)
    if flags & socket.MSG_CTRUNC:
        raise OSError(errno.EMFILE, "too many open files to receive the file's chunks; raise ulimit -n")
    if not message:
        raise OSError(errno.ECONNRESET, "the gpufs daemon hung up")
    fields = json.loads(message)
    if "errno" in fields:
        raise OSError(fields["errno"], fields["error"])
    return fields, fds

"""The daemon's side of an attachment: tickets, and the attach, refresh, sync and detach requests."""

import errno
import os
from contextlib import ExitStack, suppress
from socket import socket
from typing import Any, Literal, get_args

from ._socket import PATIENCE, Chunk, Reply, locate, persist, receive, send

Mode = Literal["read", "write", "private"]
File = str | os.PathLike[str] | int

_DETACH_PATIENCE = 5.0  # short, since closing the pipe detaches too, only later


class Attachment:
    """The daemon's promise that a file's memory stays where it is."""

    def __init__(self, address: str, reply: Reply) -> None:
        self.device: str = reply.fields["device"]
        self.size: int = reply.fields["size"]
        self.skew: int = reply.fields["skew"]
        self.reserve: int = reply.fields["reserve"]
        self._address = address
        self._token: str = reply.fields["token"]
        self._pipe = os.dup(reply.fds[0])

    def refresh(self, mapped: int, opened: ExitStack) -> tuple[int, list[Chunk]]:
        """Return the file's size, and its chunks after the first `mapped`."""
        reply = self._request({"op": "refresh", "mapped": mapped}, opened)
        return reply.fields["size"], reply.chunks

    def sync(self) -> None:
        with ExitStack() as opened:
            self._request({"op": "sync"}, opened)

    def detach(self) -> None:
        with ExitStack() as opened, suppress(OSError):
            opened.callback(os.close, self._pipe)
            self._request({"op": "detach"}, opened, _DETACH_PATIENCE)

    def _request(self, fields: dict[str, Any], opened: ExitStack, patience: float = PATIENCE) -> Reply:
        fields = {**fields, "token": self._token}
        return persist(lambda: receive(send(self._address, fields, patience), opened), patience)


class AttachRequest:
    """Sent as soon as it is made, so that the daemon works on it while the caller does something else."""

    def __init__(self, file: File, mode: Mode, align: int | None = None) -> None:
        """Ask for a file, and for the offset `align` to fall on a 256-byte boundary."""
        if mode not in get_args(Mode):
            raise ValueError(f"mode is one of {get_args(Mode)}, not {mode!r}")
        self.mode = mode
        self._file = file
        self._fields = {"op": "attach", "mode": mode} | ({} if align is None else {"align": align})
        self._prove_write = mode == "write"
        self._unanswered = [persist(self._send)]

    def answer(self, opened: ExitStack) -> tuple[Attachment, list[Chunk]]:
        def attempt() -> tuple[Attachment, list[Chunk]]:
            address, connection = self._unanswered.pop() if self._unanswered else self._send()
            reply = receive(connection, opened)
            return Attachment(address, reply), reply.chunks

        try:
            return persist(attempt)
        except PermissionError:
            # Write permission, too, entitles a reader to share the file's memory.
            if self.mode == "read":
                self._prove_write = True
                try:
                    return persist(attempt)
                except OSError as error:
                    if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                        raise
            raise

    def abandon(self) -> None:
        """Hang up if the answer is unread, which detaches the file."""
        for _, connection in self._unanswered:
            connection.close()

    def _send(self) -> tuple[str, socket]:
        secret, address = _ticket(self._file, self._prove_write)
        return address, send(address, {**self._fields, "tickets": [secret]})


def _ticket(file: File, prove_write: bool) -> tuple[str, str]:
    """Have the kernel check our permission on a file. Return the proof, and the socket to show it to."""
    secret = os.urandom(16).hex()
    name = f"user.gpufs.ticket.{secret}"
    try:
        published = os.getxattr(file, name)
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.EOPNOTSUPP):
            raise OSError(errno.ENODEV, "not a file on a gpufs mount; copy it there with gpufs cp") from None
        raise
    if prove_write:
        os.setxattr(file, name, b"1")
    return secret, locate(os.fsdecode(published))

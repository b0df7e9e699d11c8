import errno
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import gpufs
from helpers import MIB, Mount, can_shrink, output, python, raw, run


@pytest.mark.parametrize("size", [0, 1, 4097, 2 * MIB, 5 * MIB + 3])
def test_a_buffer_holds_the_file(file, size):
    data = random.Random(size).randbytes(size)
    file.write_bytes(data)
    with gpufs.attach(file) as buffer:
        assert buffer.size == size
        assert raw(buffer) == data


def test_a_symlink_from_outside_leads_to_the_file(file, tmp_path):
    (tmp_path / "link").symlink_to(file)
    assert raw(gpufs.attach(str(tmp_path / "link"))) == b"contents"


def test_sync_shows_writes_to_an_open_file(file):
    with gpufs.attach(file, "write") as buffer, file.open("rb", buffering=0) as reader:
        assert os.pread(reader.fileno(), 100, 0) == b"contents"
        torch.from_dlpack(buffer)[:3] = ord("x")
        buffer.sync()
        assert os.pread(reader.fileno(), 100, 0) == b"xxxtents"


def test_close_syncs_even_if_a_tensor_lives_on(file):
    with file.open("rb", buffering=0) as reader:
        with gpufs.attach(file, "write") as buffer:
            assert os.pread(reader.fileno(), 100, 0) == b"contents"
            tensor = torch.from_dlpack(buffer)
            tensor[:3] = ord("x")
        assert os.pread(reader.fileno(), 100, 0) == b"xxxtents"


def test_a_private_copy_is_independent_of_the_file(file):
    with gpufs.attach(file, "private") as buffer:
        torch.from_dlpack(buffer)[:3] = ord("x")
        buffer.sync()
        assert file.read_bytes() == b"contents"
        assert can_shrink(file)
        assert raw(buffer) == b"xxxtents"


def test_refresh_follows_growth_at_the_same_pointer(file):
    file.write_bytes(b"")
    expected = b""
    with gpufs.attach(file) as buffer:
        pointer = buffer.ptr
        for size in (5, 3 * MIB, 1, 9 * MIB):
            before = torch.from_dlpack(buffer)
            more = random.Random(size).randbytes(size)
            with file.open("ab") as writer:
                writer.write(more)
            assert buffer.size == len(expected)
            assert buffer.refresh() == len(expected) + size
            assert raw(before) == expected
            expected += more
            assert (buffer.ptr, raw(buffer)) == (pointer, expected)


def test_threads_may_refresh_at_once(file):
    with gpufs.attach(file) as buffer, ThreadPoolExecutor(4) as pool:
        for size in range(4 * MIB, 20 * MIB, 4 * MIB):
            os.truncate(file, size)
            assert set(pool.map(lambda _: buffer.refresh(), range(8))) == {size}
        assert raw(buffer) == file.read_bytes()


@pytest.mark.on("host")
@pytest.mark.parametrize("view", [np.asarray, np.from_dlpack])
def test_numpy_views_respect_the_mode(file, view):
    with pytest.raises(ValueError, match="read-only"):
        view(gpufs.attach(file))[0] = 0
    with gpufs.attach(file, "write") as buffer:
        assert not hasattr(buffer, "__cuda_array_interface__")
        array = view(buffer)
        assert array.ctypes.data == buffer.ptr
    array[0] = ord("C")
    assert not can_shrink(file)
    assert file.read_bytes() == b"Contents"
    del array
    assert can_shrink(file)


@pytest.mark.on("host")
def test_the_mapping_protects_a_file_from_torch_which_has_no_read_only_tensors(file):
    script = """
        import resource, torch
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        torch.from_dlpack(gpufs.attach(sys.argv[1])).zero_()
    """
    assert run(*python(script, file)).returncode == -signal.SIGSEGV
    assert file.read_bytes() == b"contents"


def test_errors_name_the_file_and_the_cause(folder, file, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        gpufs.attach(folder / "absent")
    with pytest.raises(IsADirectoryError, match=folder.name):
        gpufs.attach(folder)
    with pytest.raises(OSError, match=f"not a file on a gpufs mount.*{tmp_path}"):
        gpufs.attach(tmp_path)
    with pytest.raises(ValueError, match="mode is one of"):
        gpufs.attach(file, "rw")


@pytest.mark.on("host")
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")
@pytest.mark.parametrize(
    ("permissions", "share", "allowed"),
    [
        (0o600, b"readers", []),
        (0o644, b"writers", ["private"]),
        (0o644, b"readers", ["read", "private"]),
        (0o666, b"writers", ["read", "write", "private"]),
    ],
)
def test_the_modes_that_another_user_may_use(own_mount, permissions, share, allowed):
    file = own_mount("--allow-other") / "file"
    file.touch()
    file.chmod(permissions)
    os.setxattr(file, "user.gpufs.share", share)
    script = """
        os.setgroups([]), os.setgid(65534), os.setuid(65534)
        for mode in "read", "write", "private":
            try:
                gpufs.attach(sys.argv[1], mode)
                print(mode)
            except PermissionError as error:
                print(error, file=sys.stderr)
    """
    done = run(*python(script, file))
    assert (done.returncode, done.stdout.split()) == (0, allowed)
    assert ("user.gpufs.share" in done.stderr) == (allowed == ["private"])


@pytest.mark.on("host")
def test_a_um_file_is_attached_only_as_a_copy(file):
    os.setxattr(file, "user.gpufs.backend", b"um")
    with pytest.raises(OSError, match=r"user\.gpufs\.backend -v vmm") as caught:
        gpufs.attach(file)
    assert caught.value.errno == errno.EOPNOTSUPP
    assert raw(gpufs.attach(file, "private")) == b"contents"


@pytest.mark.on("host")
def test_gpufs_socket_overrides_the_published_path(file, tmp_path, monkeypatch):
    published = Path(os.getxattr(file, "user.gpufs.socket").decode())
    monkeypatch.setenv("GPUFS_SOCKET", str(tmp_path))
    with pytest.raises(ConnectionRefusedError, match="GPUFS_SOCKET"):
        gpufs.attach(file)
    (tmp_path / published.name).symlink_to(published)
    assert gpufs.attach(file).size == 8
    monkeypatch.setenv("GPUFS_SOCKET", str(tmp_path / published.name))
    assert gpufs.attach(file).size == 8


@pytest.mark.on("host")
def test_the_socket_of_another_mount_is_named_as_the_cause(file, own_mount, monkeypatch):
    monkeypatch.setenv("GPUFS_SOCKET", os.getxattr(own_mount(), "user.gpufs.socket").decode())
    with pytest.raises(OSError, match="another mount's socket"):
        gpufs.attach(file)


@pytest.mark.on("host")
def test_a_request_whose_reply_is_lost_is_sent_again(file, monkeypatch):
    def hang_up(connection, opened):
        monkeypatch.undo()
        connection.close()
        raise ConnectionResetError(errno.ECONNRESET, "hung up")

    monkeypatch.setattr("gpufs._protocol.receive", hang_up)
    assert raw(gpufs.attach(file)) == b"contents"


@pytest.mark.on("host")
def test_running_out_of_descriptors_is_a_clear_error_and_leaks_none(file):
    script = """
        import resource
        before = os.listdir("/proc/self/fd")
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (len(before) + 1, most))
        try:
            gpufs.attach(sys.argv[1])
        except OSError as error:
            print(error, os.listdir("/proc/self/fd") == before)
    """
    assert output(*python(script, file)).endswith(f"raise ulimit -n: '{file}' True\n")


@pytest.mark.on("host")
def test_a_buffer_outlives_its_mount(binary, device):
    mount = Mount(binary, device)
    try:
        (mount.root / "file").write_bytes(b"contents")
        buffer = gpufs.attach(mount.root / "file", "write")
    finally:
        mount.unmount()
    tensor = torch.from_dlpack(buffer)
    with pytest.raises(ConnectionRefusedError, match="the mount has ended"):
        buffer.refresh()
    buffer.close()
    assert raw(tensor) == b"contents"


@pytest.mark.on("host")
def test_importing_and_attaching_on_the_host_needs_no_framework(file):
    script = """
        gpufs.attach(sys.argv[1])
        print({"cuda", "cupy", "jax", "torch"} & sys.modules.keys())
    """
    assert output(*python(script, file)) == "set()\n"

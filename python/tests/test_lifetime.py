import os
import signal
from pathlib import Path

import pytest
import torch
from safetensors.torch import save

import gpufs
from helpers import MIB, can_shrink, open_descriptors, output, python, raw


def test_close_detaches_at_once(file):
    with gpufs.attach(file) as buffer:
        assert not can_shrink(file)
    assert can_shrink(file)
    buffer.close()
    with pytest.raises(ValueError, match="closed"):
        buffer.refresh()


def test_a_tensor_outlives_its_buffer(file):
    with gpufs.attach(file) as buffer:
        tail = torch.from_dlpack(buffer)[3:]
    assert not can_shrink(file)
    assert raw(tail) == b"tents"
    del tail
    assert can_shrink(file)


def test_the_last_tensor_of_a_file_detaches_it(file):
    file.write_bytes(save({"a": torch.ones(4), "b": torch.ones(4)}))
    tensors = gpufs.load(file)
    last = tensors["b"][1:]
    del tensors
    assert not can_shrink(file)
    assert last.tolist() == [1, 1, 1]
    del last
    assert can_shrink(file)


def test_a_removed_file_stays_readable(file):
    buffer = gpufs.attach(file)
    file.unlink()
    assert buffer.refresh() == 8
    assert raw(buffer) == b"contents"


def test_attaching_leaks_no_descriptors_or_mappings(file):
    def held():
        return open_descriptors(), Path("/proc/self/maps").read_text().count("memfd")

    gpufs.attach(file).close()
    before = held()
    for mode in ["read", "write", "private"] * 10:
        with gpufs.attach(file, mode) as buffer:
            buffer.refresh()
    assert held() == before


def test_a_forked_child_leaves_its_parents_attachment_alone(file):
    script = """
        buffer = gpufs.attach(sys.argv[1])
        if os.fork() == 0:
            buffer.close()
            sys.exit()
        print(os.wait()[1], buffer.refresh())
    """
    assert output(*python(script, file)) == "0 8\n"


@pytest.mark.parametrize("how", ["kill", "restart"])
def test_a_client_carries_on_under_a_new_daemon(mount, file, how):
    with gpufs.attach(file, "write") as buffer:
        pointer, old_daemon = buffer.ptr, mount.daemon_pid()
        if how == "kill":
            os.kill(old_daemon, signal.SIGKILL)
        else:
            mount.gpufs("restart", mount.root)
        torch.from_dlpack(buffer)[0] = ord("C")
        buffer.sync()
        assert mount.daemon_pid() != old_daemon
        assert not can_shrink(file)
        os.truncate(file, 5 * MIB)
        buffer.refresh()
        assert buffer.ptr == pointer
        assert raw(buffer) == file.read_bytes() == b"Contents".ljust(5 * MIB, b"\0")
    assert can_shrink(file)

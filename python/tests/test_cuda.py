import pytest
import torch

import gpufs
from helpers import MIB, can_shrink, output, python, raw, run

pytestmark = pytest.mark.on("gpu")


def test_the_cuda_array_interface_keeps_the_file_until_the_buffer_is_gone(file):
    import cupy

    with gpufs.attach(file) as buffer:
        assert not hasattr(buffer, "__array_interface__")
        tensor, array = torch.as_tensor(buffer, device="cuda"), cupy.asarray(buffer)
        assert tensor.data_ptr() == array.data.ptr == cupy.from_dlpack(buffer).data.ptr == buffer.ptr
    del buffer
    assert raw(tensor) == array.get().tobytes() == b"contents"
    del tensor
    assert not can_shrink(file)
    del array
    assert can_shrink(file)


def test_detaching_waits_for_running_work(file):
    file.write_bytes(bytes(4 * MIB))
    tensor = torch.from_dlpack(gpufs.attach(file, "write"))
    tensor.fill_(0)  # loading a kernel waits for the GPU, so do that first
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        tensor.fill_(7)
    del tensor
    assert file.read_bytes() == b"\7" * 4 * MIB


def test_a_thread_without_a_context_is_left_without_one(file):
    script = """
        from cuda.bindings import driver
        with gpufs.attach(sys.argv[1], "write") as buffer:
            buffer.refresh()
            buffer.sync()
        print(int(driver.cuCtxGetCurrent()[1]))
    """
    assert output(*python(script, file)) == "0\n"


def test_the_gpu_is_found_by_uuid_or_named_in_the_error(file):
    uuid = f"GPU-{torch.cuda.get_device_properties(torch.from_dlpack(gpufs.attach(file)).device).uuid}"
    attach = python("print(gpufs.attach(sys.argv[1]).size)", file)
    assert output(*attach, CUDA_VISIBLE_DEVICES=uuid) == "8\n"
    refusal = run(*attach, CUDA_VISIBLE_DEVICES="").stderr
    assert f"the file is on {uuid}, which this process cannot see with CUDA_VISIBLE_DEVICES=''" in refusal

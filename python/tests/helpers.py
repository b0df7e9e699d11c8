import errno
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import torch

REPOSITORY = Path(__file__).parents[2]
GPU = os.environ.get("GPUFS_TEST_GPU")
MIB = 1 << 20


class Mount:
    def __init__(self, binary, device, *flags):
        self.binary = binary
        self.root = Path(tempfile.mkdtemp(prefix="gpufs-test-"))
        self.gpufs("mount", "--device", GPU if device == "gpu" else "host", "--size=2G", *flags, self.root)

    def gpufs(self, *arguments):
        return output(self.binary, *arguments)

    def daemon_pid(self):
        return int(os.getxattr(self.root, "user.gpufs.pid"))

    def unmount(self):
        self.gpufs("unmount", "--force", self.root)
        self.root.rmdir()


def run(*command, **environment):
    """Run a command that can import gpufs from this checkout."""
    paths = filter(None, [str(REPOSITORY / "python"), os.environ.get("PYTHONPATH")])
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)


def output(*command, **environment):
    done = run(*command, **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def python(script, *arguments):
    return sys.executable, "-c", "import os, sys, gpufs\n" + textwrap.dedent(script), *arguments


def can_shrink(path):
    """Try to empty a file, which works only if nobody has it attached."""
    try:
        os.truncate(path, 0)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return False
    return True


def open_descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


def raw(array):
    """Return the bytes of a tensor, or of a buffer, on any device."""
    tensor = array if isinstance(array, torch.Tensor) else torch.from_dlpack(array)
    return tensor.reshape(-1).view(torch.uint8).cpu().numpy().tobytes()


def pack(header, data=b"", padding=0):
    """Make a safetensors file around any header, right or wrong."""
    text = (header if isinstance(header, bytes) else json.dumps(header).encode()) + b" " * padding
    return len(text).to_bytes(8, "little") + text + data


def describe(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def safetensors_of(tensors, padding=0):
    """Lay out {name: (dtype, shape, data)} in that order, which the stock writer would change."""
    header, data = {}, b""
    for name, (dtype, shape, contents) in tensors.items():
        header[name] = describe(dtype, shape, len(data), len(data) + len(contents))
        data += contents
    return pack(header, data, padding)

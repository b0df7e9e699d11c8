"""Real mounts: on the host device always, and on the GPU that GPUFS_TEST_GPU names."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from helpers import GPU, REPOSITORY, Mount

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    devices = ["host", "gpu"] if GPU else ["host"]
    if marker := metafunc.definition.get_closest_marker("on"):
        devices = [device for device in marker.args if device in devices][:1]
    metafunc.parametrize("device", devices)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and getattr(item, "funcargs", {}).get("device") == "gpu":
        report.outcome, report.longrepr = "failed", f"a GPU test may not be skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    if built := os.environ.get("GPUFS_BIN"):
        return Path(built).absolute()
    binary = tmp_path_factory.mktemp("bin") / "gpufs"
    subprocess.run(["go", "build", "-o", binary, "./cmd/gpufs"], cwd=REPOSITORY, check=True)
    return binary


@pytest.fixture(scope="session")
def shared_mounts():
    mounts = {}
    yield mounts
    for mount in mounts.values():
        mount.unmount()


@pytest.fixture
def mount(binary, shared_mounts, device):
    """One mount a device serves all tests, since a GPU takes a while to start."""
    if device not in shared_mounts:
        shared_mounts[device] = Mount(binary, device)
    return shared_mounts[device]


@pytest.fixture
def own_mount(binary, device):
    """Return a function that mounts with more flags, until the test ends."""
    with ExitStack() as mounts:

        def mount_with(*flags):
            mount = Mount(binary, device, *flags)
            mounts.callback(mount.unmount)
            return mount.root

        yield mount_with


@pytest.fixture
def folder(mount):
    folder = Path(tempfile.mkdtemp(dir=mount.root))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def file(folder):
    file = folder / "file"
    file.write_bytes(b"contents")
    return file

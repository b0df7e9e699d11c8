import shutil
import sys

import pytest

from helpers import REPOSITORY, output

PIP = sys.executable, "-m", "pip", "--disable-pip-version-check"
OFFLINE = "--no-index", "--no-deps", "--no-build-isolation"


def wheel_of(source):
    output(*PIP, "wheel", *OFFLINE, "--wheel-dir", source / "dist", source)
    (wheel,) = source.glob("dist/gpufs-*-py3-none-any.whl")
    return wheel


def git_url_of(source):
    if not shutil.which("git"):
        pytest.skip("needs git")
    git = "git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        output(*git, *arguments)
    return f"git+file://{source}"


@pytest.mark.parametrize("package", [wheel_of, git_url_of])
def test_pip_installs_a_typed_package(tmp_path, package):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(REPOSITORY / "python/gpufs", source / "python/gpufs")
    shutil.copy(REPOSITORY / "pyproject.toml", source)
    output(*PIP, "install", *OFFLINE, "--target", site, package(source))
    imported = output(
        sys.executable, "-Ic", f"import sys; sys.path[:0] = ['{site}']; import gpufs; print(gpufs)"
    )
    assert str(site) in imported
    assert (site / "gpufs/py.typed").exists()

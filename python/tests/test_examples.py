import json
import random
import sys
from importlib.util import find_spec

import pytest

from helpers import MIB, REPOSITORY, output

EXAMPLES = REPOSITORY / "examples"


@pytest.mark.on("gpu", "host")
def test_shared_model(folder):
    if not find_spec("transformers"):
        pytest.skip("needs transformers")
    printed = output(sys.executable, EXAMPLES / "shared_model.py", folder, HF_HUB_OFFLINE="1")
    assert printed.count("logits equal those of the normal load") == 2


@pytest.mark.on("gpu")
def test_cupy_kernel(folder):
    printed = output(sys.executable, EXAMPLES / "cupy_kernel.py", folder / "letters")
    assert "cat: abcdefghijklmnopqrstuvwxyz\n" in printed
    assert (folder / "letters").read_bytes()[-26:] == b"abcdefghijklmnopqrstuvwxyz"


@pytest.mark.on("gpu")
def test_gpucat(file, tmp_path):
    file.write_text(text := random.Random(0).randbytes(3 * MIB).hex())
    output("nvcc", "-o", tmp_path / "gpucat", EXAMPLES / "gpucat.c", "-lcuda")
    assert output(tmp_path / "gpucat", file) == text


@pytest.mark.on("host")
def test_benchmark(mount, folder, tmp_path):
    script, saved = REPOSITORY / "python/benchmark.py", tmp_path / "rows.json"
    output(
        sys.executable,
        script,
        folder,
        "--quick",
        "--only",
        "shards",
        "wake",
        "--json",
        saved,
        GPUFS_BIN=mount.binary,
    )
    rows = json.loads(saved.read_text())
    assert [sorted(row) for row in rows] == [["baselines", "gpufs", "unit", "work"]] * 2
    assert not list(folder.iterdir())

"""Times gpufs.load, attached weights and parked files against what PyTorch does without gpufs.

The whole run needs 62 GiB on the GPU, and 35 GiB of host memory with 16 GiB of it in --scratch.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch.utils.dlpack import from_dlpack

import gpufs

GPUFS = os.environ.get("GPUFS_BIN", "gpufs")
GIB = 1 << 30
COLUMNS = 8192
STOCK = "safetensors.torch.load_file"

# Whole programs, for processes of their own. Their arguments are a path and a torch device.
LOAD = "import sys, gpufs; weights = gpufs.load(sys.argv[1])"
STOCK_LOAD = "import sys, safetensors.torch as st; weights = st.load_file(sys.argv[1], sys.argv[2])"
START = "import sys, torch; torch.empty(1, device=sys.argv[2])"
TOUCH = "[tensor[0, 0].item() for tensor in weights.values()]"
PAUSE = "print(flush=True); input()"


@dataclass
class Row:
    work: str
    unit: str
    gpufs: float
    baselines: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        others = "".join(f"; {name} {value:,.2f}" for name, value in self.baselines.items())
        return f"{self.work}, in {self.unit}: gpufs {self.gpufs:,.2f}{others}"


class Benchmark:
    def __init__(self, directory: Path, scratch: Path, quick: bool) -> None:
        self.directory = directory
        self.scratch = scratch
        self.quick = quick
        self.rows = 64 if quick else 4096  # of each bfloat16 tensor
        self.tensor_bytes = self.rows * COLUMNS * 2
        (probe := directory / "probe").write_bytes(b"\0")
        self.device = from_dlpack(gpufs.attach(probe)).device
        torch.zeros(1, device=self.device)  # CUDA starts before any clock does

    def load(self) -> Iterator[Row]:
        model = self.make_model("model.safetensors", 256)
        size = self.describe(256)
        first = self.milliseconds(partial(gpufs.load, model))
        again = self.milliseconds(partial(gpufs.load, model), repeats=11)
        process = self.milliseconds(partial(self.run, f"{LOAD}; {TOUCH}", model))

        if shutil.disk_usage(self.scratch).free < model.stat().st_size:
            sys.exit(f"{self.scratch} has no room for {size}; choose another --scratch")
        with tempfile.TemporaryDirectory(dir=self.scratch) as outside:
            command("cp", model, copy := Path(outside, model.name))
            stock = self.milliseconds(partial(load_file, copy, str(self.device)))
            stock_process = self.milliseconds(partial(self.run, f"{STOCK_LOAD}; {TOUCH}", copy))
        yield Row(f"Load {size} in 256 tensors", "ms", again, {STOCK: stock})
        yield Row(f"First load of {size}, which aligns it", "ms", first, {STOCK: stock})
        yield Row(f"Whole process that loads {size}", "ms", process, {STOCK: stock_process})

    def shards(self) -> Iterator[Row]:
        weight_map: dict[str, str] = {}
        for number in range(30):
            shard = self.make_model(f"{number}.safetensors", 32)
            weight_map |= dict.fromkeys(gpufs.load(shard), shard.name)
        (self.directory / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
        took = self.milliseconds(partial(gpufs.load, self.directory), repeats=11)
        yield Row(f"Load {self.describe(len(weight_map))} in 30 shards", "ms", took)

    def matmul(self) -> Iterator[Row]:
        side, calls = (128 if self.quick else 4096), 20
        x, own = torch.randn(2, side, side, dtype=torch.bfloat16, device=self.device)
        with tempfile.NamedTemporaryFile(dir=self.scratch) as outside:
            save_file({"weight": own}, outside.name)
            subprocess.run(["cp", outside.name, self.directory / "weight"], check=True)
        attached = gpufs.load(self.directory / "weight")["weight"]

        def microseconds(weight: torch.Tensor) -> float:
            took = self.milliseconds(lambda: [torch.nn.functional.linear(x, weight) for _ in range(calls)])
            return took * 1000 / calls

        # They take turns, since a GPU slows down as it warms up.
        turns = [(microseconds(attached), microseconds(own)) for _ in range(25)]
        ours, theirs = map(statistics.median, zip(*turns, strict=True))
        work = f"bf16 {side}³ matmul on weights attached after a plain cp"
        yield Row(work, "µs", ours, {"torch's own tensor": theirs})

    def share(self) -> Iterator[Row]:
        model = self.make_model("model.safetensors", 256)
        program = self.program(f"{START}; {PAUSE}; {LOAD}; {TOUCH}; {PAUSE}", model)
        with ExitStack() as running:
            processes = [
                running.enter_context(Popen(program, stdin=PIPE, stdout=PIPE, bufsize=0)) for _ in range(8)
            ]
            started, loaded = self.used_at_next_pause(processes), self.used_at_next_pause(processes)
        held = (model.stat().st_size + loaded - started) / GIB
        yield Row(f"Memory for {self.describe(256)} of weights in eight processes", "GiB", held)

    def wake(self) -> Iterator[Row]:
        model = self.make_model("model.safetensors", 256)
        prefetch = partial(os.setxattr, model, "user.gpufs.prefetch")
        prefetch(b"cpu")
        ordinary = torch.ones(256 * self.tensor_bytes, dtype=torch.uint8)
        while self.status()["host"]["unpinned"]:
            time.sleep(0.1)
        ours = self.milliseconds(partial(prefetch, b"gpu"))
        theirs = self.milliseconds(partial(ordinary.to, self.device, copy=True))
        yield Row(f"Wake {self.describe(256)} parked in host memory", "ms", ours, {'.to("cuda")': theirs})

    def make_model(self, name: str, tensors: int) -> Path:
        """Write a safetensors file on the device, as misaligned as a plain cp leaves most."""
        header = {
            f"{name}.{i}": {
                "dtype": "BF16",
                "shape": [self.rows, COLUMNS],
                "data_offsets": [i * self.tensor_bytes, (i + 1) * self.tensor_bytes],
            }
            for i in range(tensors)
        }
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 16)
        path = self.directory / name
        data_start = path.write_bytes(len(text).to_bytes(8, "little") + text)
        os.truncate(path, data_start + tensors * self.tensor_bytes)
        with gpufs.attach(path, "write") as buffer:
            from_dlpack(buffer)[data_start:].fill_(0x3C)
        return path

    def milliseconds(self, work: Callable[[], object], repeats: int = 1) -> float:
        """Return the median time until the work is done on the device, without freeing its result."""
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            result = work()
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
            times.append(1000 * (time.perf_counter() - start))
            del result
        return statistics.median(times)

    def used_at_next_pause(self, processes: list[Popen[bytes]]) -> int:
        """Wait for processes to pause, measure the whole device's used memory, and let them go on."""
        if not all(process.stdout and process.stdout.readline() for process in processes):
            sys.exit("a process failed to load the model")
        status = self.status()
        for process in processes:
            assert process.stdin
            process.stdin.write(b"\n")
        return int(status["device"]["used"] - status["memory"]["cached"])

    def program(self, source: str, path: Path) -> list[str]:
        return [sys.executable, "-c", source, str(path), str(self.device)]

    def run(self, source: str, path: Path) -> None:
        subprocess.run(self.program(source, path), check=True)

    def status(self) -> Any:
        return json.loads(command("status", "--json", self.directory))

    def describe(self, tensors: int) -> str:
        return f"{tensors * self.tensor_bytes / GIB:.3g} GiB"


GROUPS = {
    group.__name__: group
    for group in (Benchmark.load, Benchmark.shards, Benchmark.matmul, Benchmark.share, Benchmark.wake)
}


def command(*arguments: str | Path) -> bytes:
    return subprocess.check_output([GPUFS, *arguments])


@contextmanager
def mounted(device: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as mount:
        command("mount", "--device", device, mount)
        try:
            yield Path(mount)
        finally:
            command("unmount", "--force", mount)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="GPUFS_BIN names the gpufs program.")
    parser.add_argument("directory", nargs="?", type=Path, help="on a mount; by default gpufs is mounted")
    parser.add_argument("--device", default="0", help="to mount (default: 0)")
    parser.add_argument("--scratch", default="/dev/shm", type=Path, help="for the baselines' files")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--quick", action="store_true", help="use files 1/64 the size")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the rows here too")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    # The processes that we start must import the same gpufs, installed or not.
    paths = [str(Path(gpufs.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    rows = []
    with ExitStack() as stack:
        mount = arguments.directory or stack.enter_context(mounted(arguments.device))
        for name in arguments.only:
            with tempfile.TemporaryDirectory(dir=mount) as directory:
                for row in GROUPS[name](Benchmark(Path(directory), arguments.scratch, arguments.quick)):
                    print(row, flush=True)
                    rows.append(asdict(row))
            torch.cuda.empty_cache()
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=2, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()

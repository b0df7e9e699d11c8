import json
import random

import pytest
import safetensors

import gpufs
from helpers import can_shrink, describe, pack, raw, safetensors_of

pytestmark = pytest.mark.on("host")


def one(dtype="U8", shape=(4,), start=0, end=4):
    return pack({"w": describe(dtype, shape, start, end)}, bytes(4))


def two(start, end):
    return pack({"a": describe("U8", [4], 0, 4), "b": describe("U8", [4], start, end)}, bytes(end))


ENTRY = json.dumps(describe("U8", [0], 0, 0)).encode()
FAULTS = {
    "empty file": (b"", "truncated: the header"),
    "half a length": (b"\2\0\0", "truncated: the header"),
    "cut header": (one()[:20], "truncated: the header"),
    "cut data": (one()[:-1], "truncated: the tensors"),
    "extra data": (one() + b"\0", "too long"),
    "another format": (b"PK\3\4 and so on", "not a safetensors file"),
    "not JSON": (pack(b"{"), "not JSON"),
    "not UTF-8": (pack(b'{"\xff":1}'), "not JSON"),
    "bottomless JSON": (pack(b"[" * 1_000_000), "not JSON"),
    "not an object": (pack([]), "not a JSON object"),
    "repeated name": (pack(b'{"w":%b,"w":%b}' % (ENTRY, ENTRY)), "'w' appears twice"),
    "missing field": (pack({"w": {"dtype": "U8"}}), "'w' needs a dtype"),
    "unknown dtype": (one(dtype="F128"), "unknown dtype 'F128'"),
    "negative dimensions": (one(shape=[-2, -2]), "has -2 for"),
    "fractional dimension": (one(shape=[4.0]), "has 4.0 for"),
    "negative offset": (one(start=-4, end=0), "has -4 for"),
    "too many dimensions": (one(shape=[4] + [1] * 64), "at most 64"),
    "size that wraps": (one(shape=[(1 << 62) + 1, 4]), "overflows"),
    "empty but vast": (one(shape=[0, 1 << 40, 1 << 40], end=0), "overflows"),
    "shape too large": (one(shape=[5]), "not the 4 bytes"),
    "backwards offsets": (one(start=4, end=0), "not the -4 bytes"),
    "offsets past the end": (one(shape=[1 << 50], end=1 << 50), "truncated: the tensors"),
    "overlap": (two(2, 6), "'b' overlaps"),
    "gap": (two(5, 9), "'b' leaves a gap"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_nothing_stays_attached(file, fault):
    data, message = FAULTS[fault]
    file.write_bytes(data)
    with pytest.raises(gpufs.FormatError, match=f"{file}: .*{message}"):
        gpufs.load(file)
    assert can_shrink(file)


def test_a_file_without_tensors(file):
    file.write_bytes(pack({"__metadata__": {"format": "pt"}}))
    assert gpufs.load(file) == {}


def mutate(generator, valid):
    """Change a value in the header, a byte anywhere, or the file's length."""
    end = 8 + int.from_bytes(valid[:8], "little")
    at = generator.randrange(len(valid))
    if generator.random() < 0.4:
        return valid[:at] + generator.choice([b"", b"0", b"1", b" ", b'"', b"\xff"]) + valid[at + 1 :]
    if generator.random() < 0.1:
        return valid[:at]
    header = json.loads(valid[8:end])
    holder = generator.choice(list(header.values()))
    key = generator.choice(list(holder))
    if isinstance(holder[key], list) and holder[key] and generator.random() < 0.8:
        holder, key = holder[key], generator.randrange(len(holder[key]))
    numbers = [0, 1, 2, 3, 4, 12, -1, 1.0, 1 << 32, 1 << 63, 1 << 64]
    holder[key] = generator.choice([*numbers, True, None, "", "I32", "F16", [], [1], [[]], {}])
    return pack(header, valid[end:], padding=generator.randrange(16))


def test_mutated_files_are_refused_or_read_as_the_stock_library_does(file):
    generator = random.Random(1)
    shapes = {"a": ("U8", [3], 3), "b": ("F32", [2, 3], 24), "c": ("I16", [0, 2], 0), "d": ("F32", [], 4)}
    valid = safetensors_of(
        {n: (code, shape, generator.randbytes(k)) for n, (code, shape, k) in shapes.items()}
    )
    accepted = 0
    for _ in range(1000):
        file.write_bytes(data := mutate(generator, valid))
        try:
            found = {name: (list(tensor.shape), raw(tensor)) for name, tensor in gpufs.load(file).items()}
        except gpufs.FormatError:
            continue
        assert found == {name: (t["shape"], t["data"]) for name, t in safetensors.deserialize(data)}
        accepted += 1
    assert 50 < accepted < 500

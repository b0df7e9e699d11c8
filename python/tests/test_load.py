import io
import json
import math
import random
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save

import gpufs
from gpufs._safetensors import Header
from helpers import MIB, can_shrink, open_descriptors, raw, safetensors_of

DTYPES = {
    "BOOL": "bool",
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "C64": "complex64",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


def sample(code, *shape):
    generator = random.Random(f"{code}{shape}")
    size = math.prod(shape) * getattr(torch, DTYPES[code]).itemsize
    return code, shape, bytes(generator.choices(range(2 if code == "BOOL" else 256), k=size))


def contents(array):
    if isinstance(array, torch.Tensor):
        return raw(array)
    return (array.get() if hasattr(array, "get") else np.asarray(array)).tobytes()


@pytest.fixture(params=["torch", "jax", "numpy or cupy"])
def framework(request, device):
    name = request.param.split()[-1 if device == "gpu" else 0]
    pytest.importorskip(name)
    return name


def test_every_dtype_and_shape(file, framework):
    if framework != "torch":
        pytest.importorskip("ml_dtypes")
    shapes = [(), (0,), (3, 0, 2), (5,), (2, 3, 16)]
    written = {f"{code}{shape}": sample(code, *shape) for code in DTYPES for shape in shapes}
    file.write_bytes(safetensors_of(written))
    loaded = gpufs.load(file, framework)
    assert loaded.keys() == written.keys()
    for name, (code, shape, data) in written.items():
        assert str(loaded[name].dtype).removeprefix("torch.") == DTYPES[code]
        assert (tuple(loaded[name].shape), contents(loaded[name])) == (shape, data)


def test_arrays_are_views_that_hold_the_file(file, framework):
    file.write_bytes(safetensors_of({"w": sample("I64", 64)}))
    array = gpufs.load(file, framework)["w"]
    assert not can_shrink(file)
    gpufs.load(file, mode="write")["w"].fill_(1 << 40)
    assert np.frombuffer(contents(array.reshape(8, 8)), "i8").tolist() == [1 << 40] * 64


def test_a_tilde_is_the_home_directory(file, monkeypatch):
    file.write_bytes(safetensors_of({"w": sample("I64", 64)}))
    monkeypatch.setenv("HOME", str(file.parent))
    assert list(gpufs.load(f"~/{file.name}")) == ["w"]
    with gpufs.attach(f"~/{file.name}") as buffer:
        assert buffer.size == file.stat().st_size
    monkeypatch.chdir(file.parent)
    assert list(gpufs.load(file.rename("~no-such-user"))) == ["w"]


def test_packed_types(file):
    file.write_bytes(safetensors_of({"w": ("F4", [2, 6], b"abcdef")}))
    tensor = gpufs.load(file)["w"]
    assert (tensor.dtype, tensor.shape, raw(tensor)) == (torch.float4_e2m1fn_x2, (2, 3), b"abcdef")
    file.unlink()
    file.write_bytes(safetensors_of({"w": ("F6_E2M3", [4], b"abc")}))
    with pytest.raises(TypeError, match="float6_e2m3fn"):
        gpufs.load(file)


@pytest.mark.parametrize("padding", range(16))
def test_any_header_length_and_an_odd_tensor_first(file, padding):
    written = {
        "odd": sample("U8", 3),
        "big": sample("BF16", 64, 64),
        "next": sample("F32", 32, 2),
        "shifts": sample("I16", 1),
        "stray": sample("F64", 8),
    }
    file.write_bytes(original := safetensors_of(written, padding))
    loaded = gpufs.load(file)
    assert {name: raw(tensor) for name, tensor in loaded.items()} == {n: w[2] for n, w in written.items()}
    assert [tensor.data_ptr() % 16 for tensor in loaded.values()] == [0] * 5
    assert loaded["big"].data_ptr() % 256 == 0
    assert loaded["shifts"].data_ptr() - loaded["big"].data_ptr() == 64 * 64 * 2 + 32 * 2 * 4
    assert file.read_bytes() == original


def test_a_file_that_cannot_move_is_still_loaded_aligned(file):
    written = {"w": sample("F32", 64)}
    file.write_bytes(safetensors_of(written, padding=(1 - len(safetensors_of(written))) % 16))
    with gpufs.attach(file):
        tensor = gpufs.load(file)["w"]
        assert (tensor.data_ptr() % 16, raw(tensor)) == (0, written["w"][2])
        with pytest.raises(ValueError, match="'w' is too misaligned to write in place"):
            gpufs.load(file, mode="write")


@pytest.mark.parametrize(("mode", "expected"), [("write", 2), ("private", 1)])
def test_changes_reach_the_file_only_in_write_mode(file, mode, expected):
    file.write_bytes(save({"a": torch.ones(3), "b": torch.ones(64), "c": torch.ones(0)}))
    tensors = gpufs.load(file, mode=mode)
    for tensor in tensors.values():
        tensor += 1
    assert tensors["a"].tolist() == [2] * 3
    del tensors, tensor
    assert torch.cat(list(gpufs.load(file).values())).tolist() == [expected] * 67


@pytest.mark.on("host")
def test_numpy_arrays_in_read_mode_refuse_writes(file):
    file.write_bytes(safetensors_of({"copied": sample("U8", 3), "viewed": sample("F32", 64)}))
    for array in gpufs.load(file, "numpy").values():
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_saving_one_tensor_leaves_the_others_out(file):
    file.write_bytes(save({"small": torch.ones(4), "large": torch.ones(1 << 18)}))
    torch.save(gpufs.load(file)["small"], saved := io.BytesIO())
    assert saved.tell() < 1 << 12


def test_the_wrong_framework_is_a_clear_error(file, device):
    file.write_bytes(save({"w": torch.ones(4)}))
    with pytest.raises(TypeError, match="use framework="):
        gpufs.load(file, "numpy" if device == "gpu" else "cupy")
    with pytest.raises(ValueError, match="framework is one of"):
        gpufs.load(file, "pt")


class TestAChangeBetweenHeaderAndAttach:
    @pytest.fixture
    def meanwhile(self, file, monkeypatch):
        file.write_bytes(save({"w": torch.ones(1024)}))
        entries = Header.entries
        return lambda change: monkeypatch.setattr(Header, "entries", lambda h: (change(), entries(h))[1])

    def test_a_rename_goes_unnoticed(self, file, meanwhile):
        (other := file.with_name("other")).write_bytes(b"short")
        meanwhile(lambda: other.replace(file))
        assert gpufs.load(file)["w"].tolist() == [1] * 1024

    @pytest.mark.parametrize("tensor", [torch.ones(1), torch.ones(1024, dtype=torch.int32)])
    def test_a_rewrite_is_refused(self, file, meanwhile, tensor):
        meanwhile(lambda: file.write_bytes(save({"w": tensor})))
        with pytest.raises(gpufs.FormatError, match="changed while it was being loaded"):
            gpufs.load(file)


class TestModelDirectory:
    @pytest.fixture
    def model(self, folder):
        for name, value in (("a", 1.0), ("b", 2.0)):
            (folder / f"{name}.safetensors").write_bytes(save({name: torch.tensor(value)}))
        (folder / "config.json").write_text("{}")
        return folder

    def index(self, model, weight_map, name="model"):
        index = model / f"{name}.safetensors.index.json"
        index.write_text(json.dumps({"weight_map": weight_map}))
        return index

    def values(self, path):
        return {name: tensor.item() for name, tensor in gpufs.load(path).items()}

    def test_without_an_index_every_shard_is_loaded(self, model):
        assert self.values(model) == {"a": 1, "b": 2}

    def test_an_index_chooses_the_shards(self, model):
        self.index(model, {"a": "a.safetensors"})
        assert self.values(model) == {"a": 1}

    def test_one_of_several_indexes_must_be_named(self, model):
        self.index(model, {"a": "a.safetensors"})
        other = self.index(model, {"b": "b.safetensors"}, "other")
        assert self.values(other) == {"b": 2}
        with pytest.raises(gpufs.FormatError, match="several models"):
            gpufs.load(model)

    @pytest.mark.parametrize(
        ("weight_map", "error"),
        [
            ({"a": "b.safetensors"}, r"b\.safetensors: tensor 'a' is in the index, but not in this file"),
            ({"a": "c.safetensors"}, r"No such file.*c\.safetensors"),
            ({"a": "../a.safetensors"}, "outside the model's directory"),
            ({"a": 1}, "weight_map"),
            (["a"], "weight_map"),
        ],
    )
    def test_a_lying_index(self, model, weight_map, error):
        self.index(model, weight_map)
        with pytest.raises((gpufs.FormatError, FileNotFoundError), match=error):
            gpufs.load(model)

    def test_a_tensor_in_two_shards(self, model):
        (model / "c.safetensors").write_bytes(save({"a": torch.ones(1)}))
        with pytest.raises(gpufs.FormatError, match="tensor 'a' is in another file too"):
            gpufs.load(model)

    def test_macos_metadata_is_no_shard(self, model):
        expected = gpufs.load(model).keys()
        (model / "._a.safetensors").write_bytes(b"\0\5\x16\7" + bytes(100))
        assert gpufs.load(model).keys() == expected

    def test_a_clone_without_its_weights(self, model):
        (model / "c.safetensors").write_text("version https://git-lfs.github.com/spec/v1\nsize 12\n")
        with pytest.raises(gpufs.FormatError, match=r"c\.safetensors: .* git lfs pull"):
            gpufs.load(model)

    def test_many_shards_on_a_full_mount(self, own_mount):
        root = own_mount("--size=64M")
        for number in range(12):
            shard = root / f"{number}.safetensors"
            shard.write_bytes(save({str(number): torch.full((MIB - 100,), number, dtype=torch.int32)}))
        (root / "filler").write_bytes(bytes(shutil.disk_usage(root).free))
        for name, tensor in gpufs.load(root).items():
            assert tensor.data_ptr() % 256 == 0
            assert tensor.unique().tolist() == [int(name)]

    def test_a_failed_load_leaves_no_request_open(self, model):
        (model / "b.safetensors").write_bytes(b"cut")
        before = open_descriptors()
        with pytest.raises(gpufs.FormatError, match=r"b\.safetensors: truncated") as _frames_stay_alive:
            gpufs.load(model)
        assert open_descriptors() <= before

    def test_no_shards(self, folder):
        with pytest.raises(FileNotFoundError, match=r"no \.safetensors files"):
            gpufs.load(folder)

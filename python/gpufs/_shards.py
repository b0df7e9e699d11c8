"""Which files make up a model."""

import errno
import json
from collections import defaultdict
from pathlib import Path

from ._safetensors import FormatError

_INDEX_SUFFIX = ".safetensors.index.json"


def find_shards(path: Path) -> dict[Path, set[str]]:
    """Return the files behind a file, an index or a directory, each with the tensors promised for it."""
    if not path.is_dir():
        return _read_index(path) if path.suffix == ".json" else {path: set()}
    # macOS archives keep each file's metadata beside it, under "._" and its name.
    names = sorted(child.name for child in path.iterdir() if not child.name.startswith("._"))
    indexes = [name for name in names if name.endswith(_INDEX_SUFFIX)]
    if len(indexes) > 1:
        raise FormatError(f"{path} holds several models; load one of {indexes}")
    if indexes:
        return _read_index(path / indexes[0])
    if shards := [path / name for name in names if name.endswith(".safetensors")]:
        return {shard: set() for shard in shards}
    raise FileNotFoundError(errno.ENOENT, "no .safetensors files in the directory", str(path))


def _read_index(index: Path) -> dict[Path, set[str]]:
    promised = defaultdict(set)
    try:
        for tensor, name in json.loads(index.read_bytes())["weight_map"].items():
            promised[name].add(tensor)
        shards = {Path(name): tensors for name, tensors in promised.items()}
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"{index}: not JSON with a weight_map from tensors to files") from error
    for shard in shards:
        if shard.is_absolute() or ".." in shard.parts:
            raise FormatError(f"{index}: {shard} is outside the model's directory")
    return {index.parent / shard: tensors for shard, tensors in shards.items()}

"""Two processes run a transformers model on one copy of its weights.

python shared_model.py ~/gpu
"""

import multiprocessing
import shutil
import sys
import tempfile
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from transformers import AutoConfig, AutoModelForCausalLM, LlamaConfig

import gpufs


def to_meta(module: torch.nn.Module, name: str, parameter: torch.nn.Parameter) -> Any:
    return torch.nn.Parameter(parameter.to("meta"), requires_grad=False)


def attach_model(directory: Path) -> Any:
    """Build a model whose parameters are the files' own memory."""
    weights = gpufs.load(directory)
    # Parameters go to the meta device, which costs nothing. Buffers, which files may lack, are computed.
    with register_module_parameter_registration_hook(to_meta):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(directory))
    model.load_state_dict(weights, assign=True, strict=False)  # a tied weight is stored only once
    model.tie_weights()
    return model.to(next(iter(weights.values())).device).eval()  # which fails if any weight is missing


def logits(model: Any) -> torch.Tensor:
    with torch.inference_mode():
        result: torch.Tensor = model(torch.arange(32, device=model.device)[None]).logits
    return result


def serve(original: Path, on_mount: Path, both_attached: Barrier) -> None:
    model = attach_model(on_mount)
    both_attached.wait(60)
    used = shutil.disk_usage(on_mount).used
    size = sum(parameter.nbytes for parameter in model.parameters())
    own = torch.cuda.memory_allocated()
    assert own < size / 100, "the weights were copied"

    normal = AutoModelForCausalLM.from_pretrained(original, dtype="auto").to(model.device)
    assert torch.equal(logits(model), logits(normal))
    print(
        f"{size >> 20} MiB of weights on {model.device}: {used >> 20} MiB used on the mount, "
        f"{own >> 20} MiB in this process; logits equal those of the normal load"
    )


def save_random_model(directory: Path) -> None:
    config = LlamaConfig(
        vocab_size=4096,
        hidden_size=512,
        intermediate_size=1024,
        num_hidden_layers=2,
        num_attention_heads=8,
        tie_word_embeddings=True,
    )
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(directory, max_shard_size="8MB")


def main(mount: Path) -> None:
    spawn = multiprocessing.get_context("spawn")  # a forked child cannot use CUDA
    with tempfile.TemporaryDirectory() as original, tempfile.TemporaryDirectory(dir=mount) as on_mount:
        save_random_model(Path(original))
        shutil.copytree(original, on_mount, dirs_exist_ok=True)
        arguments = Path(original), Path(on_mount), spawn.Barrier(2)
        other = spawn.Process(target=serve, args=arguments)
        other.start()
        serve(*arguments)
        other.join()
        sys.exit(other.exitcode)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""The one adapter from foreign checkpoints to the encoder."""

import logging
import re
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from timm.models import adapt_input_conv, load_state_dict
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor

from ..core.faults import InputError
from ..core.files import as_path
from .encoder import DINOV2, Encoder

log = logging.getLogger("uavit")

DINOV2_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
# What a checkpoint may hold for its own task, and no patch's features depend on.
_OF_ITS_TASK = re.compile(r"head|fc_norm|attn_pool|pooler|classifier|decoder|(.*\.)?mask_token")
_HUGGING_FACE_NAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention": "attn",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def _from_hugging_face(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Hugging Face's DINOv2 under timm's names, with query, key and value joined."""
    pattern = re.compile("|".join(map(re.escape, _HUGGING_FACE_NAMES)))
    renamed = {pattern.sub(lambda match: _HUGGING_FACE_NAMES[match[0]], key): value for key, value in state.items()}
    for key in [key for key in renamed if ".query." in key]:
        parts = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = torch.cat(parts)
    return renamed


def _download(name: str) -> dict[str, Tensor]:
    try:
        if name == DINOV2:
            return load_state_dict(hf_hub_download(name, "model.safetensors", revision=DINOV2_REVISION))
        return timm.create_model(name.removeprefix("timm/"), pretrained=True).state_dict()
    except Exception as error:  # the hub, its HTTP client and timm each have errors of their own
        raise InputError(
            f"the pretrained encoder {name} is not cached and could not be downloaded ({type(error).__name__}). "
            "Fetch its model.safetensors from huggingface.co on another machine and pass --pretrained FILE, "
            "or train without one: --pretrained False"
        ) from error


def _read(source: object) -> dict[str, Tensor]:
    path = as_path(source)
    path = path / "model.safetensors" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path}: no such file. pretrained is True, False, or a file of weights for --encoder")
    try:
        return load_state_dict(str(path), weights_only=True)
    except Exception as error:  # safetensors and pickle each have errors of their own
        raise InputError(f"{path}: not a file of weights and nothing else ({type(error).__name__})") from error


def _fill(encoder: Encoder, state: dict[str, Tensor]) -> None:
    """Raises `ValueError` if a tensor is missing, or if one that the features depend on has no place."""
    if "embeddings.cls_token" in state:
        state = _from_hugging_face(state)
    # This also resamples the patch and position embeddings.
    state = checkpoint_filter_fn(state, encoder.vit, adapt_layer_scale=True)
    wanted = encoder.vit.state_dict()
    if missing := [key for key in wanted if key not in state]:
        raise ValueError(f"they lack {missing[0]}")
    for key in state:
        cut_off = key.startswith("blocks.") and int(key.split(".")[1]) >= len(encoder.vit.blocks)
        if key not in wanted and not cut_off and not _OF_ITS_TASK.match(key):
            raise ValueError(f"it has no place for {key}")
    state["patch_embed.proj.weight"] = adapt_input_conv(1, state["patch_embed.proj.weight"])
    if other := [key for key, own in wanted.items() if own.shape != state[key].shape]:
        raise ValueError(f"{other[0]} has another shape")
    encoder.vit.load_state_dict({key: state[key] for key in wanted})


def starts_random(pretrained: object, initial_weights: str | Path | None = None) -> bool:
    return initial_weights is None and str(pretrained).lower() in ("false", "none", "")


def load_pretrained(encoder: Encoder, pretrained: object) -> None:
    """Fill `encoder` from the hub (`True`), from a file, or not at all (`False` or `none`)."""
    if starts_random(pretrained):
        log.info("The encoder starts from random weights.")
        return
    choice = str(pretrained).lower()
    source = encoder.name if choice == "true" else pretrained
    state = _download(encoder.name) if choice == "true" else _read(source)
    try:
        _fill(encoder, state)
    except Exception as error:  # timm's converters raise whatever a foreign layout leads them to
        raise InputError(
            f"{source}: these weights do not fit {encoder.name} ({error}); name theirs with --encoder"
        ) from error
    log.info("The encoder starts from %s.", source)

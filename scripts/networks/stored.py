"""A stored model: `model.pt`, a flat state dict, and `model.json`, which says how to build and feed it."""

import io
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..faults import InputError
from ..files import as_path, read_json, versioned, whole
from .enet import ENet
from .pretrained import load_pretrained
from .segmenter import Segmenter
from .stack import stack_of
from .unet import UNet

log = logging.getLogger("uavit")

MODEL_FORMAT = 2
NETWORKS: dict[str, Callable[..., nn.Module]] = {"segmenter": Segmenter, "unet": UNet, "enet": ENet}


def weights_path(checkpoint: object) -> Path:
    """`checkpoint` is a `model.pt`, or the folder that holds one."""
    path = as_path(checkpoint)
    path = path / "model.pt" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path}: no such weights; name the model.pt that a training run wrote")
    return path


def read_description(checkpoint: object) -> dict[str, Any]:
    """The `model.json` beside `checkpoint`. Renamed weights may have a description of their own name."""
    weights = weights_path(checkpoint)
    path = weights.with_suffix(".json")
    path = path if path.is_file() else weights.with_name("model.json")
    if not path.is_file():
        raise InputError(f"{weights}: there is no model.json beside it; copy the two files together")
    description = versioned(read_json(path), path, "model description", MODEL_FORMAT)
    if missing := [key for key in ("network", "structures", "preprocessing", "prediction") if key not in description]:
        raise InputError(f"{path}: not a uavit model description; it lacks {', '.join(missing)}")
    return description


def read_tensors(path: Path) -> Any:
    """Whatever device it was made on, and without running code from the file."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # zip, pickle and torch each have errors of their own
        raise InputError(f"{path}: damaged, or not a PyTorch file ({type(error).__name__})") from error


def write_tensors(path: Path, content: object) -> None:
    buffer = io.BytesIO()  # written to a file, torch would report a full disk without its cause
    torch.save(content, buffer)
    with whole(path) as draft:
        draft.write_bytes(buffer.getbuffer())


def _load_weights(network: nn.Module, path: Path) -> None:
    state = read_tensors(path)
    if not isinstance(state, Mapping) or not all(isinstance(value, Tensor) for value in state.values()):
        raise InputError(f"{path}: not a flat state dict; use the run's model.pt")
    expected = {key: value.shape for key, value in network.state_dict().items()}
    found = {key: value.shape for key, value in state.items()}
    if misfits := sorted(key for key in expected.keys() | found.keys() if expected.get(key) != found.get(key)):
        raise InputError(f"{path}: does not fit the network: {len(misfits)} tensors differ, such as {misfits[0]}")
    network.load_state_dict(state)


def load_model(checkpoint: object, dropout: float = 0.0) -> nn.Module:
    """The stored network with its weights. A `dropout` above 0 replaces the rate that it was trained with."""
    path = weights_path(checkpoint)
    definition = dict(read_description(path)["network"])
    if dropout > 0:
        definition["dropout"] = dropout
    name = definition.pop("name")
    if name not in NETWORKS:
        raise InputError(f"{path}: its network {name!r} is unknown; this uavit has {', '.join(NETWORKS)}")
    network = NETWORKS[name](**definition)
    _load_weights(network, path)
    log.info("Weights: %s", path.resolve())
    return network.eval()


def initialise(
    network: nn.Module, pretrained: object, initial_weights: object = None, trained_blocks: object = None
) -> nn.Module:
    """The network to train: the one stored in `initial_weights`, or else `network` with a pretrained encoder.

    Stored weights gain or lose a stack transformer as `network` has one or not. Only the encoder's last
    `trained_blocks` will learn, or with None all of it.
    """
    if trained_blocks is not None and (type(trained_blocks) is not int or trained_blocks < 0):
        raise InputError(f"trained_blocks is {trained_blocks!r}; use a whole number from 0")
    if initial_weights is not None:
        stored = load_model(initial_weights)
        if type(stored) is not type(network):
            raise InputError(f"{initial_weights}: holds a {type(stored).__name__}, not a {type(network).__name__}")
        if isinstance(stored, Segmenter) and bool(stored.stack) != bool(stack := stack_of(network)):
            stored.set_stack(len(stack.blocks) if stack else 0)
        network = stored
    elif isinstance(network, Segmenter):
        load_pretrained(network.encoder, pretrained)
    if isinstance(network, Segmenter) and isinstance(trained_blocks, int):
        network.encoder.freeze(trained_blocks)
    return network

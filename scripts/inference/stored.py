"""A stored model: `model.pt`, a flat state dict, and `model.json`, which says how to build and feed it."""

import io
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .. import networks
from ..core.anatomy import Anatomy
from ..core.faults import InputError
from ..core.files import atomic_write, read_json, versioned, weights_path
from ..upgrade.models import migrated_description, migrated_weights
from .prediction import SLICE_THRESHOLD

log = logging.getLogger("uavit")

MODEL_FORMAT = 5
ANATOMY_KEYS = ("label_order", "structures", "single_part", "always_present", "joined", "upright")
NETWORKS = {"segmenter": "Segmenter", "unet": "UNet", "enet": "ENet"}


def read_description(checkpoint: str | Path) -> dict[str, Any]:
    """The `model.json` beside `checkpoint`, in today's format. Renamed weights may have one of their own name."""
    weights = weights_path(checkpoint)
    path = weights.with_suffix(".json")
    path = path if path.is_file() else weights.with_name("model.json")
    if not path.is_file():
        raise InputError(f"{weights}: there is no model.json beside it; copy the two files together")
    stored = versioned(read_json(path), path, "model description", MODEL_FORMAT)
    description = migrated_description(stored, SLICE_THRESHOLD) | {"format_version": MODEL_FORMAT}
    if missing := [key for key in ("network", *ANATOMY_KEYS, "preprocessing", "prediction") if key not in description]:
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
    with atomic_write(path) as draft:
        draft.write_bytes(buffer.getbuffer())


def _load_weights(network: nn.Module, path: Path) -> None:
    state = read_tensors(path)
    if not isinstance(state, Mapping) or not all(isinstance(value, Tensor) for value in state.values()):
        raise InputError(f"{path}: not a flat state dict; use the run's model.pt")
    expected = {key: value.shape for key, value in network.state_dict().items()}
    found = {key: value.shape for key, value in migrated_weights(state).items()}
    if misfits := sorted(key for key in expected.keys() | found.keys() if expected.get(key) != found.get(key)):
        raise InputError(f"{path}: does not fit the network: {len(misfits)} tensors differ, such as {misfits[0]}")
    typed = {key: state[key].to(tensor.dtype) for key, tensor in network.state_dict().items()}
    network.load_state_dict(typed, assign=True)


def build_network(definition: Mapping[str, Any]) -> nn.Module:
    """With random weights."""
    settings = dict(definition)
    if (name := settings.pop("name")) not in NETWORKS:
        raise InputError(f"the network {name!r} is unknown; this uavit has {', '.join(NETWORKS)}")
    return getattr(networks, NETWORKS[name])(**settings)  # on demand, as the U-Net imports MONAI


def load_network(checkpoint: str | Path, dropout: float = 0.0) -> nn.Module:
    """The stored network with its weights and its `anatomy`. A `dropout` above 0 replaces the stored rate."""
    path = weights_path(checkpoint)
    description = read_description(path)
    with torch.device("meta"):  # drawing random weights would take longer than reading the real ones
        network = build_network(description["network"] | ({"dropout": dropout} if dropout > 0 else {}))
    _load_weights(network, path)
    network.anatomy = Anatomy.from_stored(description)  # type: ignore[assignment]
    log.info("Weights: %s", path.resolve())
    return network.eval()

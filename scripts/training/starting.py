"""The network that a run starts from."""

import logging
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from ..core.anatomy import HEART, Anatomy, Structures, anatomy_of
from ..core.faults import InputError
from ..inference.stored import build_network, load_network
from ..networks.pretrained import load_pretrained
from ..networks.segmenter import Segmenter

log = logging.getLogger("uavit")


def _transfer(stored: nn.Module, network: nn.Module, structures: Structures) -> list[str]:
    """Copy the weights that fit, and of those with an entry a class, the known names'. Returns the keys of the rest."""
    known = anatomy_of(stored).structures
    pairs = [(0, 0), *((structures.value(name), known.value(name)) for name in structures.among(known))]
    ours, theirs = torch.tensor(pairs).T
    old, axes, fresh = stored.state_dict(), dict(network.class_axes), []  # type: ignore[arg-type]
    for key, tensor in network.state_dict().items():
        if key in axes and key in old:
            tensor.index_copy_(axes[key], ours, old[key].index_select(axes[key], theirs))
        elif key in old and old[key].shape == tensor.shape:
            tensor.copy_(old[key])
        else:
            fresh.append(key)
    return fresh


def _from_stored(
    network: Any, path: str, structures: Structures, changes: Mapping[str, Any], pretrained: bool | str
) -> nn.Module:
    stored: Any = load_network(path)
    if type(stored) is not type(network):
        raise InputError(f"{path}: holds a {type(stored).__name__}, not a {type(network).__name__}")
    changes = {key: value for key, value in changes.items() if stored.definition.get(key, value) != value}
    if changes.pop("encoder", None):
        log.warning("Warning: --encoder is not used: the initial weights have %s.", stored.definition["encoder"])
    if not changes and structures == anatomy_of(stored).structures:
        return stored
    network = build_network(stored.definition | changes | {"classes": structures.classes})
    if changes.get("depth", 0) > stored.definition.get("depth", 0):
        load_pretrained(network.encoder, pretrained)
    parts = sorted({key.partition(".")[0] for key in _transfer(stored, network, structures)})
    new = [name for name in structures if not anatomy_of(stored).structures.value(name)]
    if afresh := [*new, *(f"some of the network's {part}" for part in parts)]:
        log.info("Not in the initial weights: %s.", ", ".join(afresh))
    return network


def initialise(
    network: nn.Module,
    pretrained: bool | str,
    initial_weights: str | None = None,
    trained_blocks: int | None = None,
    anatomy: Anatomy | None = None,
    changes: Mapping[str, Any] | None = None,
    device: torch.device | None = None,
) -> nn.Module:
    """The network to train: the one in `initial_weights`, or else `network` with a pretrained encoder.

    Args:
        trained_blocks: only so many of the encoder's last blocks will learn, or with None all of it.
        anatomy: the network gets a class for each of its structures, and carries it from now on.
        changes: settings of a Segmenter that are to differ from the initial weights'.
    """
    if trained_blocks is not None and (type(trained_blocks) is not int or trained_blocks < 0):
        raise InputError(f"trained_blocks is {trained_blocks!r}; use a whole number from 0")
    anatomy = anatomy or Anatomy.usual(HEART)
    if initial_weights is not None:
        network = _from_stored(network, initial_weights, anatomy.structures, changes or {}, pretrained)
    else:
        definition = getattr(network, "definition", {})
        if definition.get("classes", anatomy.structures.classes) != anatomy.structures.classes:
            network = build_network(definition | {"classes": anatomy.structures.classes})
        if isinstance(network, Segmenter):
            load_pretrained(network.encoder, pretrained)
    if isinstance(network, Segmenter) and trained_blocks is not None:
        network.encoder.freeze(trained_blocks)
    network.anatomy = anatomy  # type: ignore[assignment]
    return network.to(device)

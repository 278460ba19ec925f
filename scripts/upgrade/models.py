"""A `model.json` and a `model.pt` from earlier releases, in today's form."""

from collections.abc import Mapping
from typing import Any

from ..core.anatomy import HEART, Anatomy

# The encoders that were trained without their patch norm or their distillation token.
_PLAIN_EMBEDDINGS = ("aimv2", "distilled")


def migrated_description(description: dict[str, Any], slice_threshold: float) -> dict[str, Any]:
    """`slice_threshold` is for weights to which none was fitted. What a damaged description lacks, it still lacks."""
    version = description["format_version"]
    if version < 3:  # every network had ACDC's classes
        description = Anatomy.usual(HEART).stored() | description
    if version < 4 and "network" in description:
        network = {key: value for key, value in description["network"].items() if key != "stack_depth"}
        if any(word in network.get("encoder", "") for word in _PLAIN_EMBEDDINGS):
            network["plain_embedding"] = True
        description = description | {"network": network}
    if version < 5 and "prediction" in description:  # end slices counted in part
        description = description | {"prediction": description["prediction"] | {"slice_threshold": slice_threshold}}
    return description


def migrated_weights(state: Mapping[str, Any]) -> dict[str, Any]:
    """Without the stack transformer of formats 2 and 3, on which no pixel's logits depend."""
    return {key: value for key, value in state.items() if not key.startswith("stack.")}

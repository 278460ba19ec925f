"""Networks that map slices (N, 1, H, W), scaled to 0..1, to class logits (N, classes, H, W).

Each has a `definition`, from which it can be built again, and `class_axes`: the weights with an entry for each class.
"""

from ..core.exports import on_demand

__all__, __getattr__ = on_demand(
    __name__,
    enet="ENet",
    segmenter="Segmenter",
    unet="UNet",
)

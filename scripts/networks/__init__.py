"""Networks that map slices (N, 1, H, W), scaled to 0..1, to class logits (N, classes, H, W)."""

from .enet import ENet
from .segmenter import Segmenter
from .stored import initialise, load_model, read_description
from .unet import UNet

__all__ = ["ENet", "Segmenter", "UNet", "initialise", "load_model", "read_description"]

"""Networks that map slices (N, 1, H, W), scaled to 0..1, to class logits (N, classes, H, W).

Each has a `definition`, from which it can be built again, and `class_axes`: the weights with an entry for each class.
"""

from ..bundle.legacy.names import old_names
from .enet import ENet
from .segmenter import Segmenter
from .unet import UNet

__all__ = ["ENet", "Segmenter", "UNet"]
__getattr__ = old_names(__name__)

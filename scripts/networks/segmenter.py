"""Segmenter (Strudel et al., 2021): a ViT encoder and a mask transformer."""

from collections.abc import Sequence

import torch
from timm.layers import Attention
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.faults import InputError
from ..core.hardware import has_native_bf16
from .decoders import FineMasks, MaskTransformer, PatchMasks
from .encoder import DINOV2, Encoder

PATCH = 16


class Segmenter(nn.Module):
    """Built with random weights; `initialise` and `Model.load` fill them. Height and width are multiples of 16.

    Args:
        encoder: `facebook/dinov2-small` or the name of a timm ViT.
        depth: how many of the encoder's blocks to keep.
        grid: patches a side that have position embeddings of their own.
        decoder: `fine`, or `paper` for pure attention.
        channels: of the fine decoder's features at 1/2, 1/4 and 1/8 resolution.
        dropout: in the mask transformer. `drop_path` is the encoder's.
        classes: the structures and the background.
        plain_embedding: as `Encoder` has it.
    """

    class_axes = (("transformer.class_tokens", 1), ("masks.norm.weight", 0), ("masks.norm.bias", 0))

    def __init__(
        self,
        encoder: str = DINOV2,
        depth: int = 9,
        grid: int = 24,
        decoder: str = "fine",
        decoder_width: int = 192,
        decoder_depth: int = 2,
        channels: Sequence[int] = (16, 32, 64),
        dropout: float = 0.1,
        drop_path: float = 0.0,
        classes: int = 4,
        plain_embedding: bool = False,
    ) -> None:
        super().__init__()
        if decoder not in ("fine", "paper"):
            raise InputError(f"decoder is {decoder!r}; use fine or paper")
        self.definition = {
            "name": "segmenter",
            "encoder": encoder,
            "depth": depth,
            "grid": grid,
            "decoder": decoder,
            "decoder_width": decoder_width,
            "decoder_depth": decoder_depth,
            "channels": list(channels),
            "dropout": dropout,
            "drop_path": drop_path,
            "classes": classes,
        }
        if plain_embedding:
            self.definition["plain_embedding"] = True
        self.encoder = Encoder(str(encoder), depth, PATCH, grid, drop_path, plain_embedding)
        # Class tokens that start far apart tell the structures apart sooner; 0.02 is the original Segmenter's.
        spread = 1.0 if decoder == "fine" else 0.02
        self.transformer = MaskTransformer(self.encoder.width, decoder_width, decoder_depth, classes, dropout, spread)
        self.masks = FineMasks(decoder_width, channels) if decoder == "fine" else PatchMasks(decoder_width, classes)
        if has_native_bf16(torch.device("cpu")) and not torch.cuda.is_available():
            for module in self.modules():
                if isinstance(module, Attention):  # in bf16 on a CPU, the fused kernel is the slower one
                    module.fused_attn = False  # type: ignore[misc]

    def forward(self, slices: Tensor) -> Tensor:
        patches, classes = self.transformer(self.encoder(slices))
        masks = self.masks(slices, patches, classes).float().contiguous()  # losses crawl over four last channels
        return F.interpolate(masks, size=slices.shape[-2:], mode="bilinear")

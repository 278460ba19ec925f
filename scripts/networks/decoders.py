"""Segmenter's mask transformer, and the two ways of reading masks from its tokens."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F

HEAD_WIDTH = 64


class MaskTransformer(nn.Module):
    """Transformer blocks over the patch tokens and one learnt token per class (section 2.2)."""

    def __init__(self, encoder_width: int, width: int, depth: int, classes: int, dropout: float, spread: float) -> None:
        super().__init__()
        self.classes = classes
        self.project = nn.Linear(encoder_width, width)
        self.class_tokens = nn.Parameter(torch.randn(1, classes, width) * spread)
        heads = max(1, width // HEAD_WIDTH)
        self.blocks = nn.Sequential(*(Block(width, heads, qkv_bias=True, proj_drop=dropout) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """(N, h, w, encoder width) to patch tokens (N, h, w, width) and class tokens (N, classes, width)."""
        count, rows, columns, _ = patches.shape
        tokens = torch.cat([self.project(patches).flatten(1, 2), self.class_tokens.expand(count, -1, -1)], dim=1)
        tokens = self.norm(self.blocks(tokens))
        return tokens[:, : -self.classes].unflatten(1, (rows, columns)), tokens[:, -self.classes :]


class PatchMasks(nn.Module):
    """The paper's decoder: one value per patch and class, from the cosine of their tokens."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.project_patches = nn.Linear(width, width, bias=False)
        self.project_classes = nn.Linear(width, width, bias=False)
        self.norm = nn.LayerNorm(classes)

    def forward(self, slices: Tensor, patches: Tensor, classes: Tensor) -> Tensor:
        patches = F.normalize(self.project_patches(patches), dim=-1)
        classes = F.normalize(self.project_classes(classes), dim=-1)
        return self.norm(torch.einsum("nhwd,ncd->nhwc", patches, classes)).permute(0, 3, 1, 2)


def _convolution(channels_in: int, channels_out: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, kernel, stride, padding=(kernel - stride) // 2, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    )


class _Join(nn.Module):
    """Doubles the resolution of `coarse` and merges it with the stem's features there."""

    def __init__(self, coarse_channels: int, channels: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(coarse_channels, channels, 1, bias=False)
        self.merge = _convolution(2 * channels, channels)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        coarse = F.interpolate(self.narrow(coarse), scale_factor=2.0, mode="bilinear")
        return self.merge(torch.cat([coarse, fine], dim=1))


class FineMasks(nn.Module):
    """Class tokens read against features at half resolution, as a wall may be thinner than a patch.

    `channels` are those of a convolutional stem at 1/2, 1/4, ... resolution, down to half a patch.
    """

    def __init__(self, width: int, channels: Sequence[int]) -> None:
        super().__init__()
        # A kernel of 4 with stride 2 keeps pixel centres where bilinear upsampling expects them.
        self.stem = nn.ModuleList(_convolution(a, b, kernel=4, stride=2) for a, b in pairwise([1, *channels]))
        self.joins = nn.ModuleList(_Join(a, b) for a, b in pairwise([width, *reversed(channels)]))
        self.refine = _convolution(channels[0], channels[0])
        self.project_classes = nn.Linear(width, channels[0] + 1)  # a weight for each feature, and a bias
        self.scale: float = channels[0] ** -0.5

    def forward(self, slices: Tensor, patches: Tensor, classes: Tensor) -> Tensor:
        skips: list[Tensor] = []
        features = slices - 0.5
        for stage in self.stem:
            features = stage(features).contiguous(memory_format=torch.channels_last)
            skips.append(features)
        features = patches.permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
        for join in self.joins:
            features = join(features, skips.pop())
        features = self.refine(features)
        readers = self.project_classes(classes)
        masks = torch.einsum("ncd,ndhw->nchw", readers[..., 1:] * self.scale, features)
        return masks + readers[..., :1, None]

"""E-Net (Paszke et al., 2016), the second baseline of the paper's Table 3."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _branch(first: nn.Module, inner: int, middle: nn.Module, channels: int, dropout: float) -> nn.Sequential:
    """A bottleneck's residual branch: narrow, convolve, widen, drop whole channels."""
    return nn.Sequential(
        *(first, nn.BatchNorm2d(inner), nn.PReLU(inner)),
        *(middle, nn.BatchNorm2d(inner), nn.PReLU(inner)),
        *(nn.Conv2d(inner, channels, 1, bias=False), nn.BatchNorm2d(channels), nn.Dropout2d(dropout)),
    )


class _Bottleneck(nn.Module):
    def __init__(self, channels: int, dropout: float, dilation: int = 1, asymmetric: bool = False) -> None:
        super().__init__()
        inner = channels // 4
        middle: nn.Module
        if asymmetric:
            middle = nn.Sequential(*(nn.Conv2d(inner, inner, k, padding="same", bias=False) for k in ((5, 1), (1, 5))))
        else:
            middle = nn.Conv2d(inner, inner, 3, padding=dilation, dilation=dilation, bias=False)
        self.branch = _branch(nn.Conv2d(channels, inner, 1, bias=False), inner, middle, channels, dropout)
        self.activation = nn.PReLU(channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(features + self.branch(features))


class _Down(nn.Module):
    def __init__(self, channels_in: int, channels: int, dropout: float) -> None:
        super().__init__()
        inner = channels_in // 4
        first = nn.Conv2d(channels_in, inner, 2, stride=2, bias=False)
        self.branch = _branch(first, inner, nn.Conv2d(inner, inner, 3, padding=1, bias=False), channels, dropout)
        self.activation = nn.PReLU(channels)
        self.added = channels - channels_in

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        pooled, places = F.max_pool2d(features, 2, return_indices=True)
        return self.activation(F.pad(pooled, (0, 0, 0, 0, 0, self.added)) + self.branch(features)), places


class _Up(nn.Module):
    def __init__(self, channels_in: int, channels: int, dropout: float) -> None:
        super().__init__()
        inner = channels_in // 4
        middle = nn.ConvTranspose2d(inner, inner, 3, stride=2, padding=1, output_padding=1, bias=False)
        self.branch = _branch(nn.Conv2d(channels_in, inner, 1, bias=False), inner, middle, channels, dropout)
        self.narrow = nn.Sequential(nn.Conv2d(channels_in, channels, 1, bias=False), nn.BatchNorm2d(channels))
        self.activation = nn.PReLU(channels)

    def forward(self, features: Tensor, places: Tensor) -> Tensor:
        return self.activation(F.max_unpool2d(self.narrow(features), places, [2, 2]) + self.branch(features))


class ENet(nn.Module):
    """`dropout` is the rate from the second stage on; the first has a tenth of it."""

    class_axes = (("classify.weight", 1), ("classify.bias", 0))

    def __init__(self, dropout: float = 0.1, classes: int = 4) -> None:
        super().__init__()
        self.definition = {"name": "enet", "dropout": dropout, "classes": classes}
        self.initial = nn.Conv2d(1, 15, 3, stride=2, padding=1, bias=False)
        self.initial_norm = nn.Sequential(nn.BatchNorm2d(16), nn.PReLU(16))
        self.down1 = _Down(16, 64, dropout / 10)
        self.stage1 = nn.Sequential(*(_Bottleneck(64, dropout / 10) for _ in range(4)))
        self.down2 = _Down(64, 128, dropout)
        pattern = ((1, False), (2, False), (1, True), (4, False), (1, False), (8, False), (1, True), (16, False))
        self.stages23 = nn.Sequential(*(_Bottleneck(128, dropout, *kind) for kind in 2 * pattern))
        self.up4 = _Up(128, 64, dropout)
        self.stage4 = nn.Sequential(*(_Bottleneck(64, dropout) for _ in range(2)))
        self.up5 = _Up(64, 16, dropout)
        self.stage5 = _Bottleneck(16, dropout)
        self.classify = nn.ConvTranspose2d(16, classes, 2, stride=2)

    def forward(self, slices: Tensor) -> Tensor:
        features = self.initial_norm(torch.cat([self.initial(slices), F.max_pool2d(slices, 2)], dim=1))
        features, places1 = self.down1(features)
        features, places2 = self.down2(self.stage1(features))
        features = self.stage4(self.up4(self.stages23(features), places2))
        return self.classify(self.stage5(self.up5(features, places1))).float()

"""The field's usual baseline network."""

import torch
from monai.networks.nets import BasicUNet
from torch import Tensor, nn

WIDTHS = (16, 32, 64, 128, 256)
RATES = (0.05, 0.1, 0.2, 0.3, 0.5)


class UNet(nn.Module):
    """MONAI's plain 2D U-Net with batch normalisation, and dropout on the way down that rises to `dropout`."""

    class_axes = (("unet.final_conv.weight", 0), ("unet.final_conv.bias", 0))

    def __init__(self, dropout: float = 0.5, classes: int = 4) -> None:
        super().__init__()
        self.definition = {"name": "unet", "dropout": dropout, "classes": classes}
        self.unet = BasicUNet(2, 1, classes, features=(*WIDTHS, WIDTHS[0]), act="leakyrelu", norm="batch", dropout=None)  # type: ignore[arg-type]
        stages = ["conv_0", *(f"down_{level}.convs" for level in range(1, len(WIDTHS)))]
        for stage, rate in zip(stages, RATES, strict=True):
            self.unet.get_submodule(f"{stage}.conv_0").add_module("dropout", nn.Dropout(rate * dropout / RATES[-1]))
        self.unet.to(memory_format=torch.channels_last)

    def forward(self, slices: Tensor) -> Tensor:
        return self.unet(slices).float().contiguous()

"""Monte Carlo dropout with input noise, and the entropy of its result (section 2.1)."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from timm.layers import DropPath
from torch import Tensor, nn


@contextmanager
def monte_carlo(network: nn.Module) -> Iterator[None]:
    """Dropout is active, while normalisation uses its stored statistics and leaves them alone."""
    modes = {module: module.training for module in network.modules()}
    for module in modes:
        module.training = isinstance(module, nn.Dropout | nn.Dropout2d | DropPath)
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def add_noise(slices: Tensor, sd: float) -> Tensor:
    """Gaussian noise, clipped at two standard deviations."""
    return slices + torch.randn_like(slices).clamp_(-2, 2) * sd


def entropy(probabilities: Tensor, dim: int = 1) -> Tensor:
    """U = -sum p ln p over the classes along `dim`, in nats."""
    return -(probabilities * probabilities.clamp_min(1e-12).log()).sum(dim)

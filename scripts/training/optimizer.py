"""The default optimiser, and which weights learn at which rate."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Muon's quintic, which takes singular values to about 1 in five rounds
ROUNDS = 5
ADAM_RMS = 0.2  # the usual size of an element of AdamW's update, so that the two rates are on one scale


def parameter_groups(
    network: nn.Module, encoder_lr: float | None, convolution_lr: float | None = None
) -> list[dict[str, Any]]:
    """A pretrained encoder learns at a rate of its own, and so do the convolution kernels outside it, under `Muon`."""
    others: dict[str, Any] = {"params": []}
    encoder: dict[str, Any] = {"params": [], "lr": encoder_lr}
    kernels: dict[str, Any] = {"params": [], "lr": convolution_lr, "orthogonal": True}
    for name, parameter in network.named_parameters():
        if not parameter.requires_grad:
            continue
        if name.startswith("encoder."):
            group = others if encoder_lr is None else encoder
        elif parameter.ndim == 4 and convolution_lr is not None:
            group = kernels
        else:
            group = others
        group["params"].append(parameter)
    return [group for group in (others, encoder, kernels) if group["params"]]


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with the same singular vectors, and singular values between about 0.7 and 1.2."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    first, third, fifth = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        matrix = first * matrix + (third * gram + fifth * gram @ gram) @ matrix
    return matrix


class Muon(torch.optim.AdamW):
    """Orthogonalised Nesterov momentum (Jordan et al., 2024) for groups marked `orthogonal`, and AdamW for the rest.

    torch's own Muon takes no convolution kernels, and works in bf16, which many CPUs only emulate.
    """

    def __init__(self, params: Iterable[dict[str, Any]], lr: float, weight_decay: float) -> None:
        super().__init__(params, lr, weight_decay=weight_decay, fused=True)
        self._step_supports_amp_scaling = False  # so that a GradScaler unscales, and skips a step that overflowed

    def _step_kernel(self, kernel: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, beta = self.state[kernel], group["betas"][0]
        if not state:  # AdamW loads no state that lacks a step
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(kernel))
        state["momentum"].lerp_(gradient, 1 - beta)
        update = orthogonalised(gradient.lerp(state["momentum"], beta).flatten(1))
        kernel.mul_(1 - group["lr"] * group["weight_decay"])
        kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"] * ADAM_RMS * max(update.shape) ** 0.5)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"] if group.get("orthogonal") else ():
                if kernel.grad is not None:
                    self._step_kernel(kernel, kernel.grad, group)
                    kernel.grad = None  # which makes AdamW pass over it
        super().step()

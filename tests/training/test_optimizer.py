import copy

import pytest
import torch
from torch import nn

from scripts.training import Muon, parameter_groups
from scripts.training.optimizer import orthogonalised

from ..helpers import part, refused, workflow


@pytest.mark.parametrize("shape", [(8, 72), (40, 6)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    matrix = torch.randn(shape) * torch.linspace(1, 9, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-4, rtol=0)
    assert 0.65 < core.diag().min() <= core.diag().max() < 1.25


def test_kernels_follow_torchs_muon_and_the_rest_adamw():
    ours = nn.Conv2d(4, 8, 3)
    start = ours.weight.detach().flatten(1).clone()
    kernel, bias = nn.Parameter(start.clone()), copy.deepcopy(ours.bias)
    optimizers = [
        Muon(parameter_groups(ours, None, 0.01), lr=0.002, weight_decay=0.1),
        torch.optim.Muon([kernel], lr=0.01, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([bias], lr=0.002, weight_decay=0.1),
    ]
    for _ in range(4):
        kernel.grad, bias.grad = torch.randn_like(kernel), torch.randn_like(bias)
        ours.weight.grad, ours.bias.grad = kernel.grad.view(8, 4, 3, 3).clone(), bias.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours.bias, bias)
    assert (ours.weight.flatten(1) - kernel).norm() < 0.05 * (kernel - start).norm()  # torch's works in bf16


def test_a_gradient_scaler_skips_a_step_that_overflowed():
    layer, scaler = nn.Conv2d(1, 2, 3), torch.amp.GradScaler("cpu")
    before = copy.deepcopy(layer.state_dict())
    scaler.scale(layer(torch.full((1, 1, 3, 3), 1e38)).sum()).backward()
    scaler.step(Muon(parameter_groups(layer, None, 0.01), lr=0.002, weight_decay=0.1))
    torch.testing.assert_close(layer.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("settings", "learning"),
    [
        ({"trained_blocks": 1}, {"blocks.1", "norm"}),
        ({"trained_blocks": 0}, {"norm"}),
        ({}, {"blocks.0", "blocks.1", "norm", "patch_embed", "pos_embed", "cls_token"}),  # a random encoder
    ],
)
def test_only_the_last_blocks_learn(pair, tmp_path, settings, learning):
    trainer = part(workflow(pair, tmp_path, encoder_depth=2, epochs=1, **settings), "train#trainer")
    vit = trainer.network.encoder.vit
    before = copy.deepcopy(vit.state_dict())
    trainer.run()
    moved = [key.split(".") for key, value in vit.state_dict().items() if not torch.equal(value, before[key])]
    assert {".".join(key[:2]) if key[0] == "blocks" else key[0] for key in moved} == learning


def test_a_negative_number_of_blocks_is_refused(pair, tmp_path):
    with refused("trained_blocks is -1"):
        part(workflow(pair, tmp_path, trained_blocks=-1), "network")

"""8-bit products against plain ones."""

import numpy as np
import pytest
import torch

import scripts
from scripts.hardware import has_int8
from scripts.inference import load_network
from scripts.int8 import Int8
from scripts.scans.reading import read_scan

from .helpers import ACDC, ROOT, needs_data

pytestmark = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="this CPU has no AVX2")


def error(layer, inputs):
    with torch.no_grad():
        plain = layer(inputs)
        with Int8():
            return float((layer(inputs) - plain).norm() / plain.norm())


@pytest.mark.parametrize("seed", range(8))
def test_a_product_is_close_whatever_the_inputs_range(seed):
    torch.manual_seed(seed)
    inputs = (torch.randn(3, 7, 300) + (0, 6, -6, 1)[seed % 4]) * 10.0 ** (seed - 4)
    assert 0 < error(torch.nn.Linear(300, 257, bias=seed > 3), inputs) < 0.025


def test_the_largest_bytes_do_not_overflow_and_zeros_give_the_bias():
    layer = torch.nn.Linear(256, 256).requires_grad_(False)
    layer.weight.fill_(1)
    with Int8():
        full, empty = layer(torch.ones(2, 256)), layer(torch.zeros(2, 256))
    torch.testing.assert_close(full, 256 + layer.bias.expand(2, -1), rtol=0.005, atol=0)
    torch.testing.assert_close(empty, layer.bias.expand(2, -1))


def test_what_learns_is_exact_and_a_changed_weight_is_followed():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 256), torch.randn(5, 256)
    plain = layer(inputs)
    with Int8():
        learning = layer(inputs)
    assert torch.equal(learning, plain)
    learning.square().sum().backward()
    for change in (
        lambda: None,
        torch.optim.AdamW(layer.parameters(), lr=0.1, fused=True).step,
        lambda: layer.load_state_dict(torch.nn.Linear(256, 256).state_dict()),
        lambda: torch._foreach_lerp_([layer.weight.detach()], [torch.randn(256, 256)], 0.5),
    ):
        change()
        assert 0 < error(layer, inputs) < 0.025


@needs_data
def test_the_shipped_weights_draw_the_same_heart_at_every_window_size():
    network, scan = load_network(ROOT / "models"), read_scan(ACDC / "patient002" / "patient002_frame01.nii.gz")
    image = torch.from_numpy(scan.voxels[0, 4:5, None] / np.percentile(scan.voxels, 99.5)).float().clamp(0, 1)
    for size in ((144, 144), (144, 176), (160, 160), (208, 192), (272, 400)):
        window = torch.nn.functional.interpolate(image[..., 30:-30, 30:-30], size, mode="bilinear")
        with torch.no_grad():
            plain = network(window).argmax(1)
            with Int8():
                assert (network(window).argmax(1) != plain).sum() < 0.03 * (plain > 0).sum()


@needs_data
def test_a_scans_volumes_are_close_to_those_in_fp32():
    model, scan = scripts.Model.load(), read_scan(ACDC / "patient002" / "patient002_frame01.nii.gz")
    fast, plain = (model.predict_scan(scan, device="cpu", precision=name).mask for name in ("int8", "fp32"))
    assert (fast != plain).any()
    np.testing.assert_allclose(np.bincount(fast.ravel()), np.bincount(plain.ravel()), rtol=0.04)

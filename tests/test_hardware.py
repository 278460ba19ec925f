import os
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch

from scripts.core import hardware
from scripts.core.hardware import autocast, choose_device, choose_precision

from .helpers import refused


@pytest.mark.parametrize(
    ("device", "native", "expected"),
    [("cpu", True, "bf16"), ("cpu", False, "fp32"), ("cuda", True, "bf16"), ("cuda", False, "fp16")],
)
def test_precision_follows_the_hardware(monkeypatch, device, native, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_bf16": native})
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: native or including_emulation)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    assert choose_precision(torch.device(device)) == expected
    assert choose_precision(torch.device(device), "FP32") == "fp32"


def test_the_chosen_gpu_decides_the_precision(monkeypatch):
    current = [0]

    @contextmanager
    def on(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", on)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current[-1])
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: Mock(major=(9, 7)[index]))
    assert [choose_precision(torch.device("cuda", index)) for index in (0, 1)] == ["bf16", "fp16"]


@pytest.mark.parametrize(("quota", "asked", "expected"), [(2, None, [2]), (128, None, []), (2, "64", [])])
def test_threads_keep_to_a_containers_quota_unless_the_user_set_them(monkeypatch, quota, asked, expected):
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": asked} if asked else {})
    monkeypatch.setattr(hardware, "cpu_count", lambda: quota)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", (counts := []).append)
    choose_device("cpu")
    assert counts == expected


def test_autocast_reaches_the_cpu():
    for precision, dtype in (("bf16", torch.bfloat16), ("fp32", torch.float32)):
        with autocast(torch.device("cpu"), precision):
            assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == dtype


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
def test_on_amd_a_large_layer_goes_to_onednn_and_gives_the_same_values_and_gradients(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": True, "cpu_name": "AMD EPYC"})
    torch.manual_seed(0)
    layer, tokens = torch.nn.Linear(256, 192), torch.randn(2, 3, 5, 256, requires_grad=True)
    with autocast(torch.device("cpu"), "fp32"):
        ours = layer(tokens.transpose(1, 2))
    plain = tokens.transpose(1, 2) @ layer.weight.T + layer.bias
    assert "Dense" in ours.grad_fn.name()
    results = [(own, *torch.autograd.grad(own.square().sum(), [tokens, *layer.parameters()])) for own in (ours, plain)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_each_process_has_its_own_gpu_if_torch_can_compute_there(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", lambda *_, device: torch.zeros(2))
    assert [str(choose_device(name)) for name in ("auto", "cuda", "cuda:0")] == ["cuda:1", "cuda:1", "cuda:0"]
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert str(choose_device("cuda:0")) == "cuda:1"
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("no kernel image is available")))
    assert str(choose_device("auto")) == "cpu"
    with refused("no kernel image"):
        choose_device("cuda")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with refused("cuda:1", "one process for each usable GPU"):
        choose_device("auto")


def test_fp32_on_a_gpu_is_not_tf32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *_, device: torch.zeros(2))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    choose_device("auto")
    assert not torch.backends.cudnn.allow_tf32


def test_an_apple_gpu_is_used_only_if_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (choose_device("mps").type, choose_device("auto").type) == ("mps", "cpu")
    assert choose_precision(torch.device("mps")) == "fp32"

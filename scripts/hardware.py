"""Choosing the device and the precision for the hardware at hand."""

import os

import torch

from .faults import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(device: object = "auto") -> torch.device:
    if device == "auto":
        return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
    name = f"cuda:{device}" if isinstance(device, int) else str(device).lower()
    try:
        chosen = torch.device(name)
    except RuntimeError:
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda"):
        raise InputError(f"device is {device!r}; use auto, cpu, cuda or cuda:N")
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device is {device!r}, but {torch.cuda.device_count()} CUDA GPUs are present; use --device cpu"
        )
    return chosen


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 runs up to 50 times slower than fp32, so only real instructions count."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def choose_precision(device: torch.device, precision: object = "auto") -> str:
    name = str(precision).lower()
    if name == "auto":
        if has_native_bf16(device):
            return "bf16"
        return "fp16" if device.type == "cuda" else "fp32"
    if name not in DTYPES:
        raise InputError(f"precision is {precision!r}; use auto, {', '.join(DTYPES)}")
    return name


def autocast(device: torch.device, precision: str) -> torch.autocast:
    mixed = precision != "fp32"
    return torch.autocast(device.type, dtype=DTYPES[precision] if mixed else None, enabled=mixed)

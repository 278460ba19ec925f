"""Large linear layers in 8-bit integers, wherever no gradient passes through them.

torch's own dynamic quantisation is deprecated, and copies the network. This calls the oneDNN kernel that replaces it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

SMALLEST_SIDE = 256  # of a weight matrix; below it, rounding the input takes longer than the product saves
LARGEST_WEIGHT = 63  # without VNNI, two products of a byte and a weight are summed in 16 bits
STEPS = 254  # of the input's range: one under a byte's, so that zero can lie on a step


class _Packed(NamedTuple):
    state: tuple[int, float]  # of the weights that it was made from
    weights: Tensor
    scales: Tensor  # one for each output
    zeros: Tensor


_packed = WeakIdKeyDictionary()


def _pack(weight: Tensor) -> _Packed:
    state = (weight._version, float(weight.detach()[0].sum()))  # a fused optimiser leaves the version as it was
    if weight not in _packed or _packed[weight].state != state:
        scales = weight.detach().abs().amax(1).clamp_min(1e-12) / LARGEST_WEIGHT
        whole = (weight.detach() / scales[:, None]).round().to(torch.int8)
        zeros = torch.zeros_like(scales, dtype=torch.long)
        _packed[weight] = _Packed(state, torch.ops.onednn.qlinear_prepack(whole, None), scales, zeros)
    return _packed[weight]


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    low, high = map(float, torch.aminmax(inputs))
    step = max(max(high, 0) - min(low, 0), 1e-12) / STEPS
    zero = round(0.5 - min(low, 0) / step)
    whole = torch.add(inputs.new_tensor(zero + 0.5), inputs, alpha=1 / step).clamp_max_(255).to(torch.uint8)
    return torch.ops.onednn.qlinear_pointwise(
        whole, step, zero, *_pack(weight)[1:], bias, 1.0, 0, torch.float32, "none", [], ""
    )


class Int8(TorchFunctionMode):
    """A context like `torch.autocast`. The network stays as it is, and may go on learning."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is F.linear and not kwargs and min(args[1].shape) >= SMALLEST_SIDE:
            learns = torch.is_grad_enabled() and any(part is not None and part.requires_grad for part in args)
            func = func if learns else _linear
        return func(*args, **kwargs or {})

"""Which slices of a stack hold each structure, judged from all of them at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F

WIDTH = 64
# For each attention head, the distance between two slices that it prefers, and how far from that it still looks.
PREFERRED_MM = (0.0, 10.0, 20.0, 0.0)
REACH_MM = (3.0, 4.0, 8.0, 60.0)
PEAK_PIXELS = 16
SUREST = 4.0  # log-odds; experts disagree about an end slice more often than a slice's pixels admit
FIGURES = 5

Tokens = tuple[Tensor, Tensor]  # the mask transformer's: of patches (N, h, w, width) and classes (N, classes, width)


def _log_odds(logits: Tensor) -> Tensor:
    """(N, classes, H, W) to each structure's log-odds (N, structures, H * W)."""
    return torch.logit(logits.float().softmax(1)[:, 1:].flatten(2), eps=1e-6)


def _peak(log_odds: Tensor) -> Tensor:
    return SUREST * torch.tanh(log_odds.topk(PEAK_PIXELS).values.mean(-1) / (2 * SUREST))


def own_presence(logits: Tensor) -> Tensor:
    """Log-odds (N, structures) that each slice holds each structure, by its own surest pixels alone."""
    return _peak(_log_odds(logits))


def summarise(logits: Tensor, tokens: Tokens) -> Tensor:
    """(N, structures, features): a few figures of each structure's mask, its class token and the patches under it."""
    patches, classes = (part.float() for part in tokens)
    log_odds = _log_odds(logits.detach())
    p = log_odds.sigmoid()
    area = p.sum(-1)
    figures = [
        _peak(log_odds),
        area.log1p() / 2,
        (area / 500).sqrt(),
        4 * (p * (1 - p)).sum(-1) / (area + 1),
        (p.square() * log_odds).sum(-1) / (p.square().sum(-1) + 1) / 2,
    ]
    cover = F.adaptive_avg_pool2d(p.unflatten(2, logits.shape[-2:]), (patches.shape[1], patches.shape[2])) + 1e-3
    under = torch.einsum("nshw,nhwd->nsd", cover / cover.sum((2, 3), keepdim=True), patches)
    return torch.cat([torch.stack(figures, dim=-1), classes[:, 1:], under], dim=-1)


class StackTransformer(nn.Module):
    """Attention over one token for each slice and structure.

    Only distances between slices enter, so a reversed stack gives the reversed answer, at any spacing and with any
    gaps. No weight depends on the number of structures. Untrained, it answers `own_presence`.
    """

    preferred_mm: Tensor
    reach_mm: Tensor

    def __init__(self, token_width: int, depth: int) -> None:
        super().__init__()
        self.figures = nn.Linear(FIGURES, WIDTH)
        self.tokens = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * token_width, WIDTH))
        self.blocks = nn.ModuleList(
            Block(WIDTH, len(REACH_MM), mlp_ratio=2.0, qkv_bias=True, proj_drop=0.1) for _ in range(depth)
        )
        self.norm = nn.LayerNorm(WIDTH)
        self.answer = nn.Linear(WIDTH, 2)
        nn.init.zeros_(self.answer.weight)
        nn.init.zeros_(self.answer.bias)
        for name, values in (("preferred_mm", PREFERRED_MM), ("reach_mm", REACH_MM)):
            self.register_buffer(name, torch.tensor(values, device="cpu")[:, None, None], persistent=False)

    @torch.jit.unused  # an exported network maps slices to logits, and no more
    def forward(self, summaries: Tensor, positions_mm: Tensor) -> tuple[Tensor, Tensor]:
        """For `summaries` (stacks, slices, structures, features) at `positions_mm` (stacks, slices), NaN for padding:
        the log-odds that each slice holds each structure, and how deep within it the slice lies, in cm.
        """
        places = positions_mm.repeat_interleave(summaries.shape[2], dim=1)[:, None]
        distance = (places[..., None] - places[..., None, :]).abs()
        bias = (-(distance - self.preferred_mm).abs() / self.reach_mm).nan_to_num(nan=-1e4)
        tokens = (self.figures(summaries[..., :FIGURES]) + self.tokens(summaries[..., FIGURES:])).flatten(1, 2)
        for block in self.blocks:
            tokens = block(tokens, attn_mask=bias)
        correction, depth_cm = self.answer(self.norm(tokens)).unflatten(1, summaries.shape[1:3]).unbind(-1)
        return summaries[..., 0] + correction, depth_cm


def stack_of(network: object) -> StackTransformer | None:
    return getattr(network, "stack", None)


@contextmanager
def recorded_tokens(network: nn.Module) -> Iterator[list[Tokens]]:
    """The tokens of each of a Segmenter's passes meanwhile. Its `forward` returns logits alone, as MONAI expects."""
    passes: list[Tokens] = []
    thread = threading.get_ident()

    def record(module: nn.Module, inputs: object, tokens: Tokens) -> None:
        if threading.get_ident() == thread:  # a server's threads share one network
            passes.append(tokens)

    with network.get_submodule("transformer").register_forward_hook(record):
        yield passes

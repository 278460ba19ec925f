"""A timm vision transformer that takes one-channel slices of any size."""

from statistics import fmean

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.faults import InputError

DINOV2 = "facebook/dinov2-small"


def _create_vit(name: str, **settings: object) -> VisionTransformer:
    architecture = "vit_small_patch14_dinov2" if name == DINOV2 else name.removeprefix("timm/")
    fault = InputError(
        f"encoder is {name!r}; use {DINOV2} or the name of a plain timm ViT, such as vit_small_patch16_224. "
        "A file of weights, or False for none, goes in --pretrained"
    )
    if not timm.is_model(architecture):
        raise fault
    try:
        vit = timm.create_model(architecture, num_classes=0, in_chans=1, **settings)  # type: ignore[arg-type]
    except (TypeError, RuntimeError) as error:
        raise fault from error
    if not isinstance(vit, VisionTransformer) or not isinstance(vit.patch_embed, timm.layers.PatchEmbed):
        raise fault
    return vit


class Encoder(nn.Module):
    """The first `depth` blocks of a timm ViT (equations 4 to 7).

    Position embeddings are kept for `grid` x `grid` patches, and a smaller input takes the middle of them. A window
    and a whole slice therefore see positions at one scale. `plain_embedding` is for weights that were trained without
    the ViT's patch norm, and with the class token in the place of its distillation token.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, depth: int, patch: int, grid: int, drop_path: float, plain_embedding: bool = False
    ) -> None:
        super().__init__()
        self.plain_embedding = plain_embedding
        self.name = name
        self.grid = grid
        self.vit = _create_vit(name, depth=depth, patch_size=patch, img_size=grid * patch, drop_path_rate=drop_path)
        for head in ("attn_pool", "fc_norm"):  # for classification; no mask depends on them
            setattr(self.vit, head, None if head == "attn_pool" else nn.Identity())
        self.width: int = self.vit.embed_dim
        self.prefix: int = self.vit.num_prefix_tokens
        self.placed_prefix: int = 0 if self.vit.no_embed_class else self.prefix
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(fmean(self.vit.pretrained_cfg[statistic])))  # type: ignore[index]

    def freeze(self, trained_blocks: int) -> None:
        """Only the last `trained_blocks` learn. Those before them need no backward pass, and cost a third."""
        if trained_blocks < len(self.vit.blocks):
            self.vit.requires_grad_(False)
            for module in (self.vit.norm, *list(self.vit.blocks)[::-1][:trained_blocks]):
                module.requires_grad_(True)

    def _positions(self, table: Tensor, rows: int, columns: int) -> Tensor:
        table = table[:, self.placed_prefix :].unflatten(1, (self.grid, self.grid)).permute(0, 3, 1, 2)
        side = max(rows, columns, self.grid)
        if side > self.grid:
            table = F.interpolate(table, size=(side, side), mode="bilinear")
        top, left = (side - rows) // 2, (side - columns) // 2
        return table[:, :, top : top + rows, left : left + columns]

    def forward(self, slices: Tensor) -> Tensor:
        """(N, 1, H, W) to patch tokens (N, H / patch, W / patch, width)."""
        table = self.vit.pos_embed
        assert table is not None
        patches = self.vit.patch_embed.proj((slices - self.mean) / self.std)
        if not self.plain_embedding:
            patches = self.vit.patch_embed.norm(patches.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        count, _, rows, columns = patches.shape
        tokens = (patches + self._positions(table, rows, columns)).flatten(2).transpose(1, 2)
        extra: list[Tensor] = []
        if self.vit.cls_token is not None:
            extra.append(self.vit.cls_token)
        if hasattr(self.vit, "dist_token"):
            extra.append(extra[0] if self.plain_embedding else self.vit.dist_token)  # type: ignore[arg-type]
        if self.vit.reg_token is not None:
            extra.append(self.vit.reg_token)
        if self.prefix > 0:
            prefix = torch.cat(extra, dim=1)
            if self.placed_prefix > 0:
                prefix = prefix + table[:, : self.prefix]
            tokens = torch.cat([prefix.expand(count, -1, -1), tokens], dim=1)
        tokens = self.vit.norm(self.vit.blocks(self.vit.norm_pre(tokens)))
        return tokens[:, self.prefix :].unflatten(1, (rows, columns))

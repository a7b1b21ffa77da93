"""Pretrained networks that turn uint8 pictures into rows of features."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
from torch import nn

from ...errors import ModelError

COMPACT = "mobilenetv3_large_100.ra_in1k"
LARGE = "vit_base_patch14_dinov2.lvd142m"
ALEXNET = "alexnet"
ALEXNET_SHAPE = (227, 227)
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
BATCH_PX = 400_000


class Backbone(nn.Module):
    """(N, h, w, 3) uint8 RGB to the network's own outputs, as in the paper."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net
        scaling = getattr(net, "pretrained_cfg", IMAGENET)
        self.register_buffer("mean", 255 * torch.tensor(scaling["mean"]))
        self.register_buffer("spread", 255 * torch.tensor(scaling["std"]))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.describe(((pictures.float() - self.mean) / self.spread).permute(0, 3, 1, 2))

    def describe(self, batch: torch.Tensor) -> torch.Tensor:
        return self.net(batch).float()


class PooledBackbone(Backbone):
    """Statistics of four depths of a timm network.

    The last layer's mean says what is in a picture. A fault is a texture, which middle layers see better, and is often
    small, so that it moves a channel's spread and maximum far more than its mean.
    """

    def describe(self, batch: torch.Tensor) -> torch.Tensor:
        layers = len(self.net.feature_info)
        if getattr(self.net, "cls_token", None) is not None:
            depths = list(range(layers - 1, -1, -max(1, layers // 6)))[:4]
            pairs = self.net.forward_intermediates(
                batch, depths, return_prefix_tokens=True, norm=True, output_fmt="NLC", intermediates_only=True
            )
            maps, tokens = [patches.transpose(1, 2) for patches, _ in pairs], [prefix[:, 0] for _, prefix in pairs]
        else:
            maps, tokens = self.net.forward_intermediates(batch, intermediates_only=True)[-4:], []
        return torch.cat([*(token.float() for token in tokens), *(_statistics(one) for one in maps)], dim=1)


def _statistics(maps: torch.Tensor) -> torch.Tensor:
    values = maps.flatten(2).float()
    mean = values.mean(dim=2, keepdim=True)
    spread = ((values - mean).square().mean(dim=2) + 1e-6).sqrt()
    return torch.cat([mean[..., 0], spread, values.amax(dim=2)], dim=1)


def _alexnet(weights: Path | None) -> nn.Module:
    net = torchvision.models.alexnet(weights=None if weights else "IMAGENET1K_V1")
    if weights:
        net.load_state_dict(timm.models.load_state_dict(str(weights)))  # safetensors, or tensors alone from a .pth
    return net


def _timm_net(source: str, shape: tuple[int, int]) -> Any:
    net = timm.create_model(f"local-dir:{source}" if Path(source).is_dir() else source, pretrained=True)
    if hasattr(net, "set_input_size"):
        net.set_input_size(img_size=shape)
    return net


def load_backbone(source: str, shape: tuple[int, int], pooled: bool) -> Backbone:
    """`source` is `alexnet`, a file of AlexNet's weights, a timm model's name, or a folder with such a model."""
    try:
        if source == ALEXNET or Path(source).is_file():
            backbone = Backbone(_alexnet(None if source == ALEXNET else Path(source)))
        else:
            backbone = (PooledBackbone if pooled else Backbone)(_timm_net(source, shape))
        extract(backbone.eval(), [np.zeros((*shape, 3), np.uint8)])
    except Exception as error:  # the hub, torch and timm share no narrower base
        cause = str(error).strip().partition("\n")[0][:160]
        raise ModelError(
            f"The backbone {source} can't be loaded ({cause}). Check the connection, or give --backbone a timm "
            "model's name (such as resnet18.a1_in1k), a folder with its config.json and model.safetensors, or a "
            "file of AlexNet's weights."
        ) from error
    return backbone


def fast_arithmetic() -> Any:
    """bfloat16 where the processor has it, which is then nearly twice as fast; elsewhere it would be slower."""
    return torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())


def extract(
    backbone: nn.Module, pictures: Iterable[np.ndarray], told: Callable[[int], None] = lambda count: None
) -> np.ndarray:
    """A row of features for each of some pictures of one shape. `told` hears how many are done."""
    rows: list[np.ndarray] = []
    pictures = iter(pictures)
    with torch.inference_mode(), fast_arithmetic():
        for first in pictures:
            batch: Sequence[np.ndarray] = [first, *islice(pictures, 3 * BATCH_PX // first.size)]
            rows.extend(backbone(torch.from_numpy(np.stack(batch))).float().numpy())
            told(len(rows))
    return np.stack(rows)

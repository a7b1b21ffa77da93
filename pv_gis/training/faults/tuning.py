"""Fine-tuning a compact backbone on rendered faults.

Frozen, it can't tell a module's own stain from its neighbour's, nor at 4 cm a pixel a stain from moiré.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from ...work import Progress
from .backbones import Backbone, extract

EMBEDDING = 64
BATCH_PX = 250_000
BACKBONE_RATE, HEAD_RATE = 3e-4, 2e-3
# Edges and colours are better learnt from ImageNet's photos than from renderings, and these layers cost the most.
FROZEN_SHARE = 0.15


class Embedder(nn.Module):
    """A backbone, whose standardised features a linear layer reduces."""

    def __init__(self, backbone: Backbone, features: np.ndarray) -> None:
        super().__init__()
        self.backbone, self.reduce = backbone, nn.Linear(features.shape[1], EMBEDDING)
        spread = features.std(axis=0)
        self.register_buffer("mean", torch.tensor(features.mean(axis=0)))
        self.register_buffer("spread", torch.tensor(4 * (spread + 0.2 * np.median(spread))))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        features = (self.backbone(pictures) - self.mean) / self.spread
        return self.reduce(nn.functional.dropout(features, 0.1, self.training))


def _varied(pictures: np.ndarray, rng: np.random.Generator) -> torch.Tensor:
    """Mirrored and lit anew, since each picture is seen several times."""
    batch = torch.from_numpy(pictures).flip([axis for axis in (1, 2) if rng.random() < 0.5]).float()
    gains = np.exp(rng.normal(0, 0.1, (len(batch), 1, 1, 1)) + rng.normal(0, 0.025, (len(batch), 1, 1, 3)))
    return (batch * torch.tensor(gains, dtype=torch.float32)).clamp(max=255)


def fine_tune(
    backbone: Backbone,
    sets: Sequence[tuple[np.ndarray, np.ndarray]],
    epochs: float,
    rng: np.random.Generator,
    progress: Progress,
) -> Embedder:
    """`sets` holds (pictures, class numbers) for each shape of picture."""
    torch.manual_seed(int(rng.integers(2**31)))
    net = Embedder(backbone, np.concatenate([extract(backbone, pictures[:100]) for pictures, _ in sets]))
    net.to(memory_format=torch.channels_last)
    head = nn.Linear(EMBEDDING, 1 + max(labels.max() for _, labels in sets))
    weights = list(backbone.parameters())
    for weight in weights[: int(FROZEN_SHARE * len(weights))]:
        weight.requires_grad_(False)
    batches = [
        (pictures, labels, rows)
        for pictures, labels in sets
        for rows in np.array_split(
            np.concatenate([rng.permutation(len(labels)) for _ in range(int(epochs) + 1)])[: int(epochs * len(labels))],
            max(1, int(epochs * pictures[..., 0].size / BATCH_PX)),
        )
    ]
    groups = [{"params": weights}, {"params": [*net.reduce.parameters(), *head.parameters()]}]
    optimiser = torch.optim.AdamW(groups, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [BACKBONE_RATE, HEAD_RATE], len(batches), pct_start=0.1)
    backbone.eval()  # batch statistics would differ from shape to shape
    for step, batch in enumerate(rng.permutation(len(batches))):
        progress("Tuning the backbone", step / len(batches))
        pictures, labels, rows = batches[batch]
        scores = head(net(_varied(pictures[rows], rng)))
        nn.functional.cross_entropy(scores, torch.from_numpy(labels[rows]), label_smoothing=0.03).backward()
        nn.utils.clip_grad_norm_(net.parameters(), 3)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return net.eval()

"""Train the net that names the likely cause of a thermal pattern, from labelled crops of single modules."""

from __future__ import annotations

import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..errors import DataError
from ..files import check_output
from ..jobs import Summary
from ..modelfile import save_onnx
from ..options import TrainThermalOptions
from ..thermal.cause import CROP_SHAPE, HEALTHY, cause_probabilities
from ..work import Progress
from .fitting import to_onnx
from .muon import Muon

BATCH = 128
EPOCHS = 64
# On top of Muon's own: so few crops are soon learned by heart.
FILTER_DECAY = 0.0016
WIDTHS = (32, 64, 128)
# How far the classes' shares are evened out: 0 gives the best accuracy, 1 the best mean recall.
BALANCE = 0.25
# InfraredSolarModules' names, in the field's words. Its "Hot-Spot" is a hot spot on a thin-film module.
NAMES = {
    "no-anomaly": HEALTHY,
    "offline-module": "offline",
    "shadowing": "shading",
    "hot-spot": "thin_film_spot",
    "hot-spot-multi": "thin_film_multi",
}


def _convolution(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.path = nn.Sequential(_convolution(width, width), nn.ReLU(inplace=True), _convolution(width, width))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return functional.relu(features + self.path(features))


class CauseNet(nn.Module):
    """Grey levels (N, 40, 24) in, a score per class out."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, width in zip((4, *WIDTHS), WIDTHS, strict=False):
            layers += [_convolution(inputs, width, 2, 5 if inputs == 4 else 3), nn.ReLU(inplace=True), Residual(width)]
        self.body = nn.Sequential(*layers)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * WIDTHS[-1], classes))

    def forward(self, grey: torch.Tensor) -> torch.Tensor:
        grey = grey[:, None]
        contrast = grey - grey[:, :, 6:-6, 4:-4].mean((2, 3), keepdim=True)
        detail = grey - functional.avg_pool2d(functional.pad(grey, (1, 1, 1, 1), mode="replicate"), 3, 1)
        # A faint cell differs by 3 grey levels and a cracked one by 100: compress, so that both count.
        channels = [(grey - 160) / 50, contrast / 30, contrast / (contrast.abs() + 8), detail / (detail.abs() + 2)]
        features = self.body(torch.cat(channels, 1).contiguous(memory_format=torch.channels_last))
        return self.head(torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1))


def _augmented(grey: torch.Tensor) -> torch.Tensor:
    """Mirrored, and for most crops with another gain, level and outline, as another camera and detector give."""
    count = len(grey)

    def jitter(size: float, share: float, *shape: int) -> torch.Tensor:
        chosen = torch.rand(count, *[1] * len(shape)) < share
        return (torch.rand(count, *shape) * 2 - 1) * size * chosen

    mirror = torch.diag_embed(torch.randint(2, (count, 2)) * 2.0 - 1)
    warp = functional.pad(mirror, (0, 1)) + jitter(1, 0.6, 2, 3) * torch.tensor(
        [[0.08, 0.04, 0.08], [0.02, 0.05, 0.04]]
    )
    grid = functional.affine_grid(warp, [count, 1, *CROP_SHAPE], align_corners=False)
    grey = functional.grid_sample(grey[:, None], grid, "bicubic", "border", align_corners=False)[:, 0]
    level = grey.mean((1, 2), keepdim=True)
    return ((grey - level) * jitter(0.3, 0.8, 1, 1).exp() + level + jitter(20, 0.8, 1, 1)).clamp(0, 255).round()


def fit(images: np.ndarray, targets: np.ndarray, steps: int, seed: int, progress: Progress) -> CauseNet:
    """A net for the classes 0 to `targets.max()`."""
    torch.manual_seed(seed)
    grey, wanted = torch.from_numpy(images).float(), torch.from_numpy(targets)
    shares = torch.bincount(wanted) / len(wanted)
    net = CauseNet(len(shares)).to(memory_format=torch.channels_last)
    filters = [weights for weights in net.parameters() if weights.ndim == 4]
    muon = Muon(filters, lr=0)
    others = torch.optim.AdamW([weights for weights in net.parameters() if weights.ndim < 4], weight_decay=0.01)
    order = torch.cat([torch.randperm(len(grey)) for _ in range(steps * BATCH // len(grey) + 1)])
    for step in range(steps):
        rate = min((step + 1) / (0.03 * steps), 1 - step / steps)
        rows = order[step * BATCH : (step + 1) * BATCH]
        crops = _augmented(grey[rows])
        with torch.autocast("cpu", torch.bfloat16):
            scores = net(crops)
        net.zero_grad()
        functional.cross_entropy(scores.float() + BALANCE * shares.log(), wanted[rows], label_smoothing=0.05).backward()
        for optimiser, full_rate in ((muon, 0.02), (others, 0.004)):
            optimiser.param_groups[0]["lr"] = full_rate * rate
            optimiser.step()
        for weights in filters:
            weights.data *= 1 - FILTER_DECAY * rate
        progress("Training the cause net", (step + 1) / steps)
    return net.eval()


def read_training_crops(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The images, their causes in the field's words, and each one's split."""
    try:
        with np.load(path) as data:
            images, labels, split = data["images"], data["labels"].astype(str), data["split"].astype(str)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise DataError(f"{path} can't be read. Give an .npz with `images`, `labels` and `split`.") from error
    if images.shape[1:] != CROP_SHAPE or not images.shape[:1] == labels.shape == split.shape:
        raise DataError(
            f"{path} has images of shape {images.shape}. Give N×40×24 grey levels, with N labels and splits."
        )
    causes = np.array([NAMES.get(label.lower(), label.lower().replace("-", "_")) for label in labels])
    if len(set(causes[split != "test"])) < 2:
        raise DataError(f"{path} has fewer than two classes outside its `test` split. Add crops of another class.")
    return images, causes, split


def scores(true: np.ndarray, named: np.ndarray) -> dict[str, float]:
    """How well the named causes agree with the true ones."""
    from sklearn.metrics import f1_score

    return {
        "healthy_or_faulty_accuracy": float(np.mean((true == HEALTHY) == (named == HEALTHY))),
        "accuracy": float(np.mean(true == named)),
        "macro_f1": float(f1_score(true, named, average="macro")),
    }


def train_thermal(options: TrainThermalOptions, progress: Progress) -> Summary:
    """Learn from every crop outside the `test` split, and score the written file on those inside."""
    check_output(options.output, options.inputs())
    images, causes, split = read_training_crops(options.data)
    test = split == "test"
    classes, targets = np.unique(causes[~test], return_inverse=True)
    steps = options.steps or max(EPOCHS * len(targets) // BATCH, 200)
    net = fit(images[~test], targets, steps, options.seed, progress)
    model = to_onnx(net, {"grey": torch.zeros(2, *CROP_SHAPE)}, ["scores"])
    save_onnx(model, options.output, "thermal", classes=classes.tolist(), steps=steps, seed=options.seed)
    lines = [f"Learned {len(classes)} classes from {len(targets):,} crops, and wrote {options.output}."]
    if not test.any():
        return Summary([*lines, "No crop is in the `test` split, so the net was not scored."])
    figures = scores(causes[test], cause_probabilities(images[test], options.output).idxmax(axis=1).to_numpy())
    told = ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in figures.items())
    return Summary([*lines, f"On {test.sum():,} test crops: {told}."], figures)

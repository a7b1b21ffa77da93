"""What the default detector should answer for a scene, and how far from that an answer is."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from ..detectors import net
from ..geometry.modules import sides

# Targets have the net's channels, and after them how much each cell counts.
WEIGHT = net.CHANNELS
# Gaps among modules are rare, and filling one hides a missing module.
GAP_WEIGHT = 3


@dataclass(frozen=True)
class Example:
    """A square scene, ready for the net. `owner` is the module that holds each cell's centre, or -1."""

    contrast: np.ndarray
    weight: np.ndarray
    owner: np.ndarray
    corners: np.ndarray


def _cell_centres(shape: tuple[int, ...]) -> np.ndarray:
    return (np.indices(shape)[::-1].transpose(1, 2, 0) + 0.5) * net.STRIDE


def prepare(image: np.ndarray, valid: np.ndarray, corners: np.ndarray) -> Example:
    cell_valid = cv2.resize(valid.astype(np.float32), None, None, *[1 / net.STRIDE] * 2, cv2.INTER_AREA)
    owner = np.full(cell_valid.shape, -1, np.int16)
    if len(corners):
        inverse = np.linalg.inv(sides(corners)).astype(np.float32)
        place = _cell_centres(owner.shape).reshape(-1, 2).astype(np.float32) @ inverse
        place = np.abs(place - (corners.mean(axis=1)[:, None] @ inverse).astype(np.float32))
        reach = np.maximum(place[..., 0], place[..., 1])
        owner.flat = np.where(reach.min(axis=0) <= 0.51, reach.argmin(axis=0), -1)
    gaps = cv2.morphologyEx((owner >= 0).astype(np.uint8), cv2.MORPH_BLACKHAT, np.ones((7, 7), np.uint8))
    wide_gaps = cv2.morphologyEx(gaps, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    weight = cell_valid * np.where(wide_gaps, GAP_WEIGHT, 1).astype(np.float32)
    return Example(net.contrast(image, valid).astype(np.float16), weight, owner, corners)


def turned(example: Example, rng: np.random.Generator) -> Example:
    """One of the eight flips and turns, and sometimes black-hot."""
    planes, corners = [example.contrast, example.weight, example.owner], example.corners.copy()
    for axis in (0, 1):
        if rng.random() < 0.5:
            planes = [np.flip(plane, -1 - axis) for plane in planes]
            corners[..., axis] = example.contrast.shape[-1] - corners[..., axis]
    if rng.random() < 0.5:
        planes, corners = [plane.swapaxes(-1, -2) for plane in planes], corners[..., ::-1]
    return Example(planes[0].astype(np.float32) * (-1 if rng.random() < 0.1 else 1), planes[1], planes[2], corners)


def _ordered(side: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """Complex sides (N, 2) as (N, 4): first the one nearest to `heading`, then the one a quarter turn on."""
    along = (side / np.abs(side) * np.exp(-1j * heading)[:, None]).real
    side = np.where((np.abs(along[:, 0]) >= np.abs(along[:, 1]))[:, None], side, side[:, ::-1])
    facing = (side * np.exp(-1j * (heading[:, None] + (0, np.pi / 2)))).real
    return np.ascontiguousarray(side * np.sign(facing)).view(float)


def targets(example: Example) -> np.ndarray:
    maps = np.zeros((*example.owner.shape, WEIGHT + 1), np.float32)
    maps[..., WEIGHT] = example.weight
    inside = example.owner >= 0
    owner, side_px = example.owner[inside], sides(example.corners)
    side = (side_px @ (1, 1j)) / net.PX_PER_M
    quadruple = np.angle(((side / np.abs(side)) ** 4).sum(axis=1))
    offset_px = example.corners.mean(axis=1)[owner] - _cell_centres(inside.shape)[inside]
    place = (offset_px[:, None] @ np.linalg.inv(side_px)[owner])[:, 0]
    cells = maps[inside]
    cells[:, net.CENTRE] = np.minimum(1.1 * np.prod(np.cos(np.pi * place) ** 2, axis=1), 1)
    cells[:, net.SURFACE] = 1
    cells[:, net.UPRIGHT] = np.cos(quadruple)[owner]
    cells[:, net.OFFSET] = offset_px / net.PX_PER_M
    cells[:, net.UPRIGHT_SIDES] = _ordered(side, quadruple / 4)[owner]
    cells[:, net.DIAGONAL_SIDES] = _ordered(side, quadruple % (2 * np.pi) / 4)[owner]
    maps[inside] = cells
    return maps


def loss(answer: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Both are (batch, rows, cols, channels)."""
    marks = slice(net.CENTRE, net.SURFACE + 1)
    wrong = binary_cross_entropy_with_logits(answer[..., marks], target[..., marks], reduction="none")
    total = (wrong @ torch.tensor([4.0, 1.0]) * target[..., WEIGHT]).mean()
    # Only cells near a centre are ever asked for the outline.
    weight = target[..., net.CENTRE] * target[..., WEIGHT]
    near = weight > 0.1
    answer, target = answer[near], target[near]
    error = smooth_l1_loss(answer, target[:, :WEIGHT], reduction="none", beta=0.03)
    upright = target[:, net.UPRIGHT]
    outline = (
        0.3 * error[:, net.UPRIGHT]
        + 1.5 * error[:, net.OFFSET].sum(dim=1)
        + 0.6 * error[:, net.UPRIGHT_SIDES].sum(dim=1) * (upright > -0.5)
        + 0.6 * error[:, net.DIAGONAL_SIDES].sum(dim=1) * (upright < 0.5)
    )
    return total + 6 * (outline * weight[near]).sum() / weight.numel()

"""What the default detector should answer for a scene, and how far from that an answer is."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from ..detectors import net
from ..detectors.net_input import LEVEL, STRIDE, net_input, shrink
from ..geometry.modules import sides
from ..simulate.scenes import Scene

# Targets have the net's channels, and after them how much each map pixel counts.
WEIGHT = net.CHANNELS
# Gaps among modules are rare, and filling one hides a missing module.
GAP_WEIGHT = 2
BLACK_HOT_SHARE = 0.08
GROUND, SEAMLESS = -1, -2
# How much each of the net's yes-or-no answers counts.
MARK_WEIGHTS = {net.CENTRE: 4.0, net.SURFACE: 0.6, net.TABLE: 1.0}


@dataclass(frozen=True)
class Example:
    """A square scene, ready for the net. All but `contrast` and `corners` have one value for each map pixel."""

    contrast: np.ndarray
    context: np.ndarray
    weight: np.ndarray
    owner: np.ndarray  # the row in `corners` of the module that lies there, or else GROUND or SEAMLESS
    corners: np.ndarray


def _map_centres(shape: tuple[int, ...]) -> np.ndarray:
    """(rows, cols, 2): the middle of each map pixel, in the image's pixels."""
    return (np.indices(shape)[::-1].transpose(1, 2, 0) + 0.5) * STRIDE


def _owners(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For each map pixel the outline that holds its middle, or GROUND."""
    if not len(corners):
        return np.full(shape, GROUND, np.int16)
    to_sides = np.linalg.inv(sides(corners)).astype(np.float32)
    places = _map_centres(shape).reshape(-1, 2).astype(np.float32) @ to_sides
    places = np.abs(places - (corners.mean(axis=1)[:, None] @ to_sides).astype(np.float32))
    reach = np.maximum(places[..., 0], places[..., 1])
    return np.where(reach.min(axis=0) <= 0.51, reach.argmin(axis=0), GROUND).astype(np.int16).reshape(shape)


def prepare(scene: Scene) -> Example:
    seen = shrink(scene.valid.astype(np.float32))
    owner = _owners(np.concatenate([scene.corners, scene.seamless]), seen.shape)
    owner[owner >= len(scene.corners)] = SEAMLESS
    gaps = cv2.morphologyEx((owner != GROUND).astype(np.uint8), cv2.MORPH_BLACKHAT, np.ones((7, 7), np.uint8))
    wide_gaps = cv2.morphologyEx(gaps, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    weight = seen * np.where(wide_gaps, GAP_WEIGHT, 1).astype(np.float32)
    inputs = net_input(scene.image, scene.valid)
    return Example(inputs.contrast.astype(np.float16), inputs.context, weight, owner, scene.corners)


def cropped(example: Example, size_px: int, rng: np.random.Generator) -> Example:
    """A random square of an example."""
    size = size_px // STRIDE
    left, top = rng.integers(max(len(example.owner) - size, 0) + 1, size=2)
    part = np.s_[..., top : top + size, left : left + size]
    contrast = example.contrast[:, top * STRIDE : (top + size) * STRIDE, left * STRIDE : (left + size) * STRIDE]
    corners = example.corners - (left * STRIDE, top * STRIDE)
    return Example(contrast, example.context[part], example.weight[part], example.owner[part], corners)


def turned(example: Example, rng: np.random.Generator) -> Example:
    """One of the eight flips and turns, and sometimes black-hot."""
    planes, corners = [example.contrast, example.context, example.weight, example.owner], example.corners.copy()
    for axis in (0, 1):
        if rng.random() < 0.5:
            planes = [np.flip(plane, -1 - axis) for plane in planes]
            corners[..., axis] = example.contrast.shape[-1] - corners[..., axis]
    if rng.random() < 0.5:
        planes, corners = [plane.swapaxes(-1, -2) for plane in planes], corners[..., ::-1]
    contrast, context, weight, owner = planes
    contrast, context = contrast.astype(np.float32), context.copy()
    if rng.random() < BLACK_HOT_SHARE:
        contrast *= -1
        context[LEVEL] *= -1
    return Example(contrast, context, weight, owner, corners)


def _ordered(side: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """Complex sides (N, 2) as (N, 4): first the one nearest to `heading`, then the one a quarter turn on."""
    along = (side / np.abs(side) * np.exp(-1j * heading)[:, None]).real
    side = np.where((np.abs(along[:, 0]) >= np.abs(along[:, 1]))[:, None], side, side[:, ::-1])
    facing = (side * np.exp(-1j * (heading[:, None] + (0, np.pi / 2)))).real
    return np.ascontiguousarray(side * np.sign(facing)).view(float)


def targets(example: Example) -> np.ndarray:
    """(rows, cols, channels): the perfect answer, and after it each map pixel's weight."""
    maps = np.zeros((*example.owner.shape, WEIGHT + 1), np.float32)
    maps[..., WEIGHT] = example.weight
    inside = example.owner >= 0
    owner, side_px = example.owner[inside], sides(example.corners)
    side = (side_px @ (1, 1j)) / net.PX_PER_M
    quadruple = np.angle(((side / np.abs(side)) ** 4).sum(axis=1))
    offset_px = example.corners.mean(axis=1)[owner] - _map_centres(inside.shape)[inside]
    place = (offset_px[:, None] @ np.linalg.inv(side_px)[owner])[:, 0]
    on_modules = maps[inside]
    on_modules[:, net.CENTRE] = np.minimum(1.1 * np.prod(np.cos(np.pi * place) ** 2, axis=1), 1)
    on_modules[:, net.SURFACE] = 1
    on_modules[:, net.UPRIGHT] = np.cos(quadruple)[owner]
    on_modules[:, net.OFFSET] = offset_px / net.PX_PER_M
    on_modules[:, net.UPRIGHT_SIDES] = _ordered(side, quadruple / 4)[owner]
    on_modules[:, net.DIAGONAL_SIDES] = _ordered(side, quadruple % (2 * np.pi) / 4)[owner]
    maps[inside] = on_modules
    maps[..., net.TABLE] = example.owner != GROUND
    return maps


def loss(answer: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Both are (batch, rows, cols, channels)."""
    marks = list(MARK_WEIGHTS)
    wrong = binary_cross_entropy_with_logits(answer[..., marks], target[..., marks], reduction="none")
    total = (wrong @ torch.tensor(list(MARK_WEIGHTS.values())) * target[..., WEIGHT]).mean()
    # Only map pixels near a centre are ever asked for the outline.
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

"""One module as a thermal camera sees it, long side down, in kelvin above its table."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ..appearance import Look
from ..canvas import bell
from ..textures import Textures

CELLS = (12, 6)
SHAPE = (120, 60)
_DOWN, _ACROSS = ((np.arange(size, dtype=np.float32) + 0.5) / size - 0.5 for size in SHAPE)


@dataclass(frozen=True)
class ModuleFace:
    """What the modules of a plant have in common. Seams stand apart, because each has its own strength."""

    look: Look
    body: np.ndarray
    boxes: np.ndarray
    long_seams: np.ndarray  # (2, width): left and right
    short_seams: np.ndarray  # (2, height)


def make_face(look: Look, size_m: tuple[float, float], gsd_m: float) -> ModuleFace:
    width, length = size_m
    across, down = _ACROSS * width, _DOWN * length
    # A line thinner than a pixel keeps its area, as it does in a camera.
    sigma = float(np.hypot(look.seam_m, 0.35 * gsd_m))
    gain = look.seam_m / sigma
    to_long, to_short = width / 2 - np.abs(across), length / 2 - np.abs(down)
    if look.half_cut:
        boxes = np.outer(bell(down, 0.04), sum(bell(across - at * width, 0.04) for at in (-0.33, 0, 0.33)))
    else:
        boxes = np.outer(bell(down + length / 2 - 0.17, 0.055), bell(across, 0.055))
    along, side_m, to_side = (across, width, to_short) if look.clamped_at_ends else (down, length, to_long)
    at_clamp = np.minimum(2 * bell(np.abs(along) - look.clamp_at * side_m, look.clamp_m / 1.3), 1)
    clamps = np.outer(at_clamp, bell(to_side, max(sigma, 0.028)))
    body = look.rim_k * np.maximum(bell(to_short, 0.12)[:, None], bell(to_long, 0.12))
    body += look.clamp_k * (clamps.T if look.clamped_at_ends else clamps)
    cell_gaps = (bell(place * cells % 1 - 0.5, 0.15) for place, cells in zip((_DOWN, _ACROSS), CELLS, strict=True))
    body += look.box_k * boxes - look.cell_gap_k * np.outer(*cell_gaps)
    lengthwise = look.midline_k * gain * bell(down, sigma) + look.slope_k * _DOWN
    body += (lengthwise + look.rail_k * bell(np.abs(_DOWN) - 0.25, 0.04))[:, None]
    body += look.side_slope_k * _ACROSS
    ends = np.array([[-0.5], [0.5]])
    long_seams = look.long_seam_k * gain * bell(across - ends * width, sigma)
    short_seams = look.short_seam_k * gain * bell(down - ends * length, sigma)
    return ModuleFace(look, body.astype(np.float32), boxes, long_seams, short_seams)


def _fault(face: ModuleFace, pattern: str, rng: np.random.Generator) -> np.ndarray:
    """The pattern at a ΔT of 1 K."""
    cells = np.zeros(CELLS, np.float32)
    if pattern == "junction_box":
        return np.minimum(1.5 * face.boxes, 1)
    if pattern == "hot_spot":
        cells[rng.integers(2, CELLS[0]), rng.integers(CELLS[1])] = 1
    elif pattern == "multi_hot_spot":
        rows = rng.choice([2, 5, 8, 11], rng.integers(2, 5), replace=False)
        cells[rows, rng.integers(CELLS[1], size=len(rows))] = 1
    elif pattern == "substring":
        first = 2 * rng.integers(3)
        cells[:, first : first + 2] = 1
    elif pattern == "patchwork":
        cells[:] = (rng.random(CELLS) < 0.4) * rng.uniform(0.5, 1, CELLS)
        cells /= max(float(cells.mean()), 0.1)
    else:
        cells[:] = pattern in ("warm_module", "warm_string")
    return cv2.blur(cv2.resize(cells, SHAPE[::-1], interpolation=cv2.INTER_NEAREST), (3, 3))


def render_module(
    face: ModuleFace, pattern: str, delta_t_k: float, rng: np.random.Generator, textures: Textures | None = None
) -> np.ndarray:
    look = face.look
    if textures is None:
        mottle = rng.standard_normal(CELLS, np.float32) * np.float32(look.mottle_k)
    else:
        crops = textures.healthy if pattern == "normal" else textures.faulty
        mottle = crops[rng.integers(len(crops)), 2:-2, 2:-2].astype(np.float32)
        mottle -= mottle.mean()
        mottle *= look.mottle_k / 5 if pattern == "normal" else delta_t_k / 60
    image = cv2.resize(mottle, SHAPE[::-1]) + face.body
    strengths = np.maximum(rng.normal(1, look.seam_jitter, (2, 2)), 0).astype(np.float32)
    image += (strengths[0] @ face.long_seams + look.scatter_k * rng.normal()).astype(np.float32)
    image += (strengths[1] @ face.short_seams).astype(np.float32)[:, None]
    if pattern != "normal" and (textures is None or rng.random() < 0.5):
        image += delta_t_k * _fault(face, pattern, rng)
    return image

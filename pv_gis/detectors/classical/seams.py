"""Seams that are too faint or too broken for the paper's thresholds.

Lines in a plant run in two directions, a quarter turn apart. Each direction gets its own map, which is smoothed
along the lines and measured against its own contrast, so that a strong seam doesn't drown a faint one that crosses it.
"""

from __future__ import annotations

import cv2
import numpy as np

from ..filters import sample

BLUR_PX = 1.0
DIRECTION_WINDOW_PX = 25
# Each step averages the two points this far ahead and behind, which bridges about 0.4 m of a dashed seam.
STEPS_PX = (1, 2)
CONTRAST_WINDOW_PX = 33
MIN_CONTRAST = 1e-4
# Thirty images are alive at once, so a tile is taken in bands, each with as much around it as the filters reach.
BAND_PX, REACH_PX = 448, 54
_SECOND = np.array([[1, -2, 1]], np.float32)
_MIXED = np.array([[1, 0, -1], [0, 0, 0], [-1, 0, 1]], np.float32) / 4


def _direction(smooth: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The angle, up to quarter turns, of the straight edges around each pixel. Faint edges count like strong ones."""
    x, y = cv2.Scharr(smooth, -1, 1, 0), cv2.Scharr(smooth, -1, 0, 1)
    cos, sin, energy = (cv2.blur(part, (7, 7)) for part in (x * x - y * y, 2 * x * y, x * x + y * y))
    cos, sin = cos / (energy + 1e-9), sin / (energy + 1e-9)
    # The border of the flight is straight too, but says nothing of the tables.
    weight = (cos * cos + sin * sin) * cv2.erode(valid.astype(np.uint8), np.ones((9, 9)))
    window = (DIRECTION_WINDOW_PX, DIRECTION_WINDOW_PX)
    cos, sin = (cv2.blur(cv2.blur(part * weight, window), window) for part in (cos * cos - sin * sin, 2 * cos * sin))
    return np.arctan2(sin, cos) / 4


def _strength(corrected: np.ndarray, valid: np.ndarray) -> np.ndarray:
    smooth = cv2.GaussianBlur(corrected, (0, 0), BLUR_PX)
    angle = _direction(smooth, valid)
    cos, sin = np.cos(angle), np.sin(angle)
    cos2, sin2 = cos * cos - sin * sin, 2 * cos * sin

    # The two maps change places where the angle wraps round. As one tensor they don't, so that is what gets smoothed.
    def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        half = (first - second) / 2
        return cv2.merge([second + half, half * cos2, half * sin2])

    def part(tensor: np.ndarray, sign: int) -> np.ndarray:
        mean, along_cos, along_sin = cv2.split(tensor)
        return mean + sign * (along_cos * cos2 + along_sin * sin2)

    rows, columns = (index.astype(np.float32) for index in np.ogrid[: valid.shape[0], : valid.shape[1]])
    xx, yy, xy = (cv2.filter2D(smooth, -1, kernel) for kernel in (_SECOND, _SECOND.T, _MIXED))
    curvature = cv2.merge([(xx + yy) / 2, (xx - yy) / 2, xy])
    for step in STEPS_PX:
        lines = [
            part(sample(curvature, columns, rows, dx, dy) + sample(curvature, columns, rows, -dx, -dy), sign) / 2
            for sign, dx, dy in ((1, -step * sin, step * cos), (-1, step * cos, step * sin))
        ]
        curvature = joined(*lines)
    contrast = cv2.blur(joined(*map(np.abs, lines)), (CONTRAST_WINDOW_PX, CONTRAST_WINDOW_PX))
    first, second = (
        line / np.maximum(part(contrast, sign), MIN_CONTRAST) for line, sign in zip(lines, (1, -1), strict=True)
    )
    return np.stack([np.maximum(first, second), -np.minimum(first, second)])


def seam_strength(corrected: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(2, H, W): how much each pixel is part of a cold line, and of a warm one, in multiples of the contrast around."""
    strength = np.empty((2, *valid.shape), np.float32)
    for top in range(0, len(valid), BAND_PX):
        rows = np.s_[max(top - REACH_PX, 0) : top + BAND_PX + REACH_PX]
        strength[:, top : top + BAND_PX] = _strength(corrected[rows], valid[rows])[:, top - rows.start :][:, :BAND_PX]
    return strength

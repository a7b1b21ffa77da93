"""What the net sees of a tile. No unit, gain or drift changes any of it."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

# The net answers with maps that have one pixel for this many a side of the image's.
STRIDE = 4
FINE_PX, FINE_SCALE_PX, COARSE_PX = 5, 17, 25
# Contrast is taken in bands, which stay in the processor's cache and keep a tile's memory small.
BAND_PX = 256
CONTRAST_REACH_PX = 24
# In map pixels: wide enough to hold a table and the ground beside it.
SURROUNDINGS = 25
# Contrast below this share of the value is float32's rounding, which would else look like texture.
ROUNDING = 1e-5
# Texture that is weaker than this share of its surroundings' spread counts as none.
FAINTEST = 0.002
LEVEL, STRENGTH = range(2)


@dataclass(frozen=True)
class NetInput:
    """`contrast` (2, H, W) is fine and coarse detail, each scaled to the detail around it.

    That lifts faint seams, but also the last grey level of saturated ground. So `context` (2, H / 4, W / 4) tells
    how warm each place is among its surroundings, and how strong its fine detail really is.
    """

    contrast: np.ndarray
    context: np.ndarray

    def as_batch(self) -> dict[str, np.ndarray]:
        """A batch of one, by the names of the model's inputs."""
        return {"contrast": self.contrast[None], "context": self.context[None]}


def shrink(image: np.ndarray) -> np.ndarray:
    """The mean over each map pixel."""
    return cv2.resize(image, None, fx=1 / STRIDE, fy=1 / STRIDE, interpolation=cv2.INTER_AREA)


def _contrast(values: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two channels of contrast, and the size of the fine detail in each map pixel."""
    weight = None if valid.all() else valid.astype(np.float32)
    windows = () if weight is None else (FINE_PX, FINE_SCALE_PX, COARSE_PX)
    valid_shares = {size: np.maximum(cv2.blur(weight, (size, size)), 1e-6) for size in windows}

    def local_mean(image: np.ndarray, size: int) -> np.ndarray:
        blurred = cv2.blur(image, (size, size))
        return blurred if weight is None else blurred / valid_shares[size] * weight

    channels = np.empty((2, *values.shape), np.float32)
    fine = np.subtract(values, local_mean(values, FINE_PX), out=channels[0])
    coarse = values - local_mean(values, COARSE_PX)
    fine_size, coarse_size = np.abs(fine), np.abs(coarse)
    coarse_scale = local_mean(coarse_size, COARSE_PX) + cv2.addWeighted(np.abs(values), ROUNDING, values, 0, 1e-6)
    fine_scale = cv2.scaleAdd(coarse_scale, 0.03, local_mean(fine_size, FINE_SCALE_PX))
    # Each saturates at ±3, so that a hot spot or a shadow's edge doesn't drown a faint seam.
    np.divide(fine, cv2.scaleAdd(fine_size, 1 / 3, fine_scale), out=channels[0])
    np.divide(coarse, cv2.scaleAdd(coarse_size, 1 / 3, coarse_scale), out=channels[1])
    return channels, shrink(fine_size)


def _context(values: np.ndarray, valid: np.ndarray, detail: np.ndarray) -> np.ndarray:
    # In float32, the squares of raw counts would leave no digits for the variance.
    seen = shrink(valid.astype(np.float32)).astype(np.float64)
    level, detail = (image / np.maximum(seen, 1e-6) for image in (shrink(values), detail))
    window = (SURROUNDINGS, SURROUNDINGS)
    seen_around = np.maximum(cv2.blur(seen, window), 1e-9)
    mean, mean_square, mean_detail = (
        cv2.blur(image * seen, window) / seen_around for image in (level, level * level, detail)
    )
    spread = np.sqrt(np.maximum(mean_square - mean * mean, 0)) + mean_detail + 10 * ROUNDING * np.abs(mean) + 1e-6

    context = np.empty((2, *seen.shape), np.float32)
    context[LEVEL] = 2 * np.tanh((level - mean) / (2 * spread))
    context[STRENGTH] = 0.7 * np.log(detail / spread + FAINTEST) + 2  # from about -2.4 to 2
    return context * (seen > 0)


def net_input(values: np.ndarray, valid: np.ndarray) -> NetInput:
    """The input for an image that is 0 where it is not valid, and whose sides are multiples of `STRIDE`."""
    contrast = np.empty((2, *values.shape), np.float32)
    details = []
    for top in range(0, len(values), BAND_PX):
        rows = slice(max(top - CONTRAST_REACH_PX, 0), top + BAND_PX + CONTRAST_REACH_PX)
        channels, detail = _contrast(values[rows], valid[rows])
        margin = top - rows.start
        contrast[:, top : top + BAND_PX] = channels[:, margin : margin + BAND_PX]
        details.append(detail[margin // STRIDE : (margin + BAND_PX) // STRIDE])
    return NetInput(contrast, _context(values, valid, np.concatenate(details)))

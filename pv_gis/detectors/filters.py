"""The image corrections of Vega Díaz et al. (2020), which both of their methods use.

The paper takes its statistics from a whole camera frame. An orthomosaic has no frames, and a tile's statistics
would make the result depend on the tiling, so they are taken from a window around each pixel.
"""

from __future__ import annotations

import cv2
import numpy as np

# The paper's constants in pixels hold for modules of about this many pixels to the metre.
PX_PER_M = 16.0
# Small enough that the window of a module at the edge of a tile's core lies within the halo.
WINDOW_PX = 65
OUTLIER_SIGMAS = 2.0
MAX_OUTLIER_SHARE = 0.05
GAMMA = 4.8
# OpenCV interpolates at this many places between two pixels.
SUBPIXELS = 32
_GAMMA_TABLE = np.rint(255 * np.linspace(0, 1, 256) ** GAMMA).astype(np.uint8)


def local_mean(values: np.ndarray, valid: np.ndarray, window_px: int = WINDOW_PX) -> np.ndarray:
    """The mean of the valid pixels around each pixel."""
    window = (window_px, window_px)
    return cv2.blur(values * valid, window) / np.maximum(cv2.blur(valid.astype(np.float32), window), 1e-6)


def standardise(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Each pixel in standard deviations from the mean around it, so that units and drift don't matter."""
    # In float32, the squares of raw counts would leave no digits for the variance.
    precise = values.astype(np.float64)
    mean = local_mean(precise, valid)
    variance = local_mean(precise * precise, valid) - mean * mean
    spread = np.sqrt(np.maximum(variance, 1e-12 * mean * mean + 1e-20))
    return ((precise - mean) / spread * valid).astype(np.float32)


def clip_outliers(scores: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Cut hot spots and glint down to two standard deviations, where they are under 5 % of the pixels."""
    hot = scores > OUTLIER_SIGMAS
    rare = local_mean(hot.astype(np.float32), valid) < MAX_OUTLIER_SHARE
    return np.where(hot & rare, np.float32(OUTLIER_SIGMAS), scores)


def sample(image: np.ndarray, x: np.ndarray, y: np.ndarray, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """The image at float32 offsets from whole pixels. Rounded before they are added, they fall alike in every tile."""
    x, y = (whole + np.rint(offset * SUBPIXELS) / SUBPIXELS for whole, offset in ((x, dx), (y, dy)))
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def bilateral(grey: np.ndarray) -> np.ndarray:
    """The paper's bilateral filter, for grey levels from 0 to 255."""
    return cv2.bilateralFilter(grey, 3, 200, 50)


def three_channels(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Mask R-CNN's input, uint8 (H, W, 3): the sigmoid-normalised image, its bilateral filter and its gamma."""
    grey = ((1 + np.tanh(standardise(values, valid) / 2)) * 127.5 * valid).astype(np.uint8)
    return np.dstack([grey, bilateral(grey), cv2.LUT(grey, _GAMMA_TABLE)])

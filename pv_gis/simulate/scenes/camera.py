"""A random thermal camera: optics, sensor, tone curve and compression."""

from __future__ import annotations

import cv2
import numpy as np

from ..appearance import Look
from ..canvas import log_uniform

COARSEST_GSD_M = 0.12
MAX_BLUR_M = 0.075
FAINT_SEAM_K = 1.2


def _through_optics(image: np.ndarray, rng: np.random.Generator, extent_m: float) -> np.ndarray:
    """The image blurred, and sampled at a random pixel size."""
    render_gsd_m = extent_m / len(image)
    gsd_m = render_gsd_m if rng.random() < 0.3 else rng.uniform(0.035, COARSEST_GSD_M)
    blur_m = min(gsd_m * rng.uniform(0.2, 1.1), MAX_BLUR_M)
    image = cv2.GaussianBlur(image, (0, 0), blur_m / render_gsd_m)
    native_px = round(extent_m / gsd_m)
    return cv2.resize(image, (native_px, native_px), interpolation=cv2.INTER_AREA)


def _with_noise(image: np.ndarray, rng: np.random.Generator, seam_k: float) -> np.ndarray:
    """Pixel noise, and the sensor's stripes. In the noisiest scenes a seam shows only over its whole length."""
    faint = rng.random() < (0.55 if seam_k < FAINT_SEAM_K else 0.15)
    noise_k = seam_k * (log_uniform(rng, 0.06, 0.36) if faint else log_uniform(rng, 0.004, 0.06))
    noise = rng.standard_normal(image.shape, np.float32)
    if rng.random() < 0.35:  # the camera's own noise filter leaves a coarser grain
        noise = 1.3 * cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.6, 1.0))
    if rng.random() < 0.25:
        noise += rng.uniform(0.1, 0.5) * rng.standard_normal(len(image), np.float32)
    if rng.random() < 0.1:
        noise += rng.uniform(0.1, 0.4) * rng.standard_normal((len(image), 1), np.float32)
    return image + np.float32(noise_k) * noise


def _stretched(image: np.ndarray, rng: np.random.Generator, look: Look, seam_k: float) -> np.ndarray:
    """Levels from 0 to 1 between two random quantiles. Ground may be clipped, and tables nearly."""
    sample = np.sort(image[::3, ::3], axis=None)
    tails = np.array([log_uniform(rng, 0.0005, 0.12), 1 - log_uniform(rng, 0.0005, 0.3)])
    low, high = sample[(tails * len(sample)).astype(int)] + (-rng.exponential(1), rng.exponential(0.7))
    white_ground = look.ground_c > look.module_c + 2 and rng.random() < 0.55
    if white_ground:
        high = look.module_c + (look.ground_c - look.module_c) * rng.uniform(0.2, 1)
    low = min(low, look.module_c - 0.5 * seam_k)
    high = max(high, look.module_c - 0.1 * seam_k)
    levels = np.maximum((image - np.float32(low)) / np.float32(high - low + 1e-3), 0)
    if rng.random() < 0.35:  # a soft shoulder leaves the hottest parts a few grey levels
        sharpness = rng.uniform(3, 10)
        levels = np.minimum(levels * rng.uniform(1, 1.25), 3)
        levels = levels / (1 + levels**sharpness) ** (1 / sharpness)
    return np.minimum(levels, 1) ** log_uniform(rng, 0.6, 1.7)


def _as_picture(levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Eight bits or fewer, perhaps equalised, and perhaps a JPEG."""
    white = 255 if rng.random() < 0.7 else rng.uniform(90, 255)
    grey = (white * levels + 0.5).astype(np.uint8)
    if rng.random() < 0.2:
        grey = cv2.addWeighted(grey, 0.4, cv2.equalizeHist(grey), 0.6, 0)
    if rng.random() < 0.45:
        _, encoded = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 97))])
        grey = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)
    return grey.astype(np.float32)


def photograph(image: np.ndarray, rng: np.random.Generator, size_px: int, extent_m: float, look: Look) -> np.ndarray:
    """A square rendering in °C as a camera gives it, in °C or grey levels, resampled to `size_px` a side."""
    seam_k = max(abs(look.long_seam_k), abs(look.short_seam_k))
    image = _with_noise(_through_optics(image, rng, extent_m), rng, seam_k)
    if rng.random() < 0.35:  # cameras sharpen, which puts a halo on every edge
        image += rng.uniform(0.3, 2) * (image - cv2.GaussianBlur(image, (0, 0), rng.uniform(0.8, 3)))
    if rng.random() < 0.7:
        image = _as_picture(_stretched(image, rng, look, seam_k), rng)
    averaged = len(image) > size_px and rng.random() < 0.7
    interpolation = cv2.INTER_AREA if averaged else rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC])
    return cv2.resize(image, (size_px, size_px), interpolation=int(interpolation))

"""From a table's temperatures to the picture that a user brings: optics, tone curve, compression and captions.

Every step takes the table with and without its faults, and treats both alike. Their difference is then exactly what
the picture shows of the faults.
"""

from __future__ import annotations

import cv2
import numpy as np

from ..canvas import rotation
from ..chance import Chance
from .table import FACE_PX

Pair = list[np.ndarray]
CAPTIONS = ("Max 63.4", "hotspot 0.87", "Sp1 48.2 C", "12/06/2026 11:42", "T-14", "e=0.95", "+")


def _through_optics(rng: Chance, pair: Pair) -> tuple[Pair, np.ndarray]:
    """Blur, turn and sample. Also returns the affine map (2, 3) to the camera's pixels."""
    width_px = rng.log_uniform(9, 36)
    scale = np.array([width_px, width_px * rng.uniform(1.35, 2.2)]) / FACE_PX[::-1]
    turn = rotation(rng.uniform(-0.6, 0.6) if rng.happens(0.3) else rng.normal(0, 0.03)) * scale
    height, width = pair[0].shape
    reach = np.array([[0, 0], [width, 0], [width, height], [0, height]]) @ turn.T
    to_camera = np.column_stack([turn, -reach.min(axis=0)])
    size = np.ceil(np.ptp(reach, axis=0)).astype(int).tolist()

    blur_px = rng.log_uniform(0.35, 1.1) / scale
    ghost_px = rng.integers(-3, 4, 2) * rng.happens(0.12)  # frames that were blended out of register
    taken = []
    for picture in pair:
        if ghost_px.any():
            picture = 0.6 * picture + 0.4 * np.roll(picture, ghost_px, axis=(0, 1))
        picture = cv2.GaussianBlur(picture, (0, 0), sigmaX=blur_px[0], sigmaY=blur_px[1])
        taken.append(cv2.warpAffine(picture, to_camera, size, borderMode=cv2.BORDER_REPLICATE))
    return taken, to_camera


def _through_sensor(rng: Chance, pair: Pair) -> Pair:
    """Noise, stripes, and the sharpening that puts a halo on every edge."""
    shape, noise_k = pair[0].shape, rng.log_uniform(0.02, 0.35)
    noise = noise_k * rng.standard_normal(shape, np.float32)
    if rng.happens(0.3):
        stripes = (shape[0], 1) if rng.happens(0.5) else (1, shape[1])
        noise += noise_k * rng.standard_normal(stripes, np.float32)
    pair = [picture + noise for picture in pair]
    if rng.happens(0.4):
        amount, radius_px = rng.uniform(0.3, 1.6), rng.uniform(0.8, 3)
        pair = [picture + amount * (picture - cv2.GaussianBlur(picture, (0, 0), radius_px)) for picture in pair]
    return pair


def _as_grey(rng: Chance, pair: Pair) -> Pair:
    """A camera's tone curve, which clips, and squeezes rare temperatures together; then few levels and JPEG."""
    sample = np.sort(pair[0][::3, ::3], axis=None)
    low = sample[int(rng.log_uniform(0.001, 0.15) * len(sample))] - rng.exponential(3)
    high = sample[-1 - int(rng.log_uniform(0.001, 0.3) * len(sample))] + rng.exponential(6) + 0.1
    steps = np.linspace(0, 1, 256)
    curve = steps ** rng.log_uniform(0.6, 1.7)
    if rng.happens(0.35):  # plateau equalisation
        counts = np.histogram(sample, 256, (low, high))[0]
        plateau = np.minimum(counts, rng.uniform(0.5, 3) * counts.mean()) + rng.uniform(0.1, 0.6) * counts.mean()
        curve = np.cumsum(plateau) / plateau.sum()
    if rng.happens(0.15):  # a palette that was read back unevenly
        curve = curve + rng.uniform(0.002, 0.012) * rng.blobs((1, 256), 8)[0]
    levels = rng.integers(24, 128) if rng.happens(0.2) else 255
    lookup = (np.rint(curve.clip(0, 1) * levels) * 255 / levels).astype(np.uint8)
    pair = [cv2.LUT(((picture - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8), lookup) for picture in pair]

    if rng.happens(0.12):
        _draw_marks(rng, pair)
    if rng.happens(0.55):
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))]
        pair = [cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], cv2.IMREAD_GRAYSCALE) for picture in pair]
    return [picture.astype(np.float32) for picture in pair]


def _draw_marks(rng: Chance, pair: Pair) -> None:
    """Burn in captions, boxes and rings, as cameras and annotation tools do."""
    height, width = pair[0].shape
    for _ in range(rng.integers(2, 6)):
        x, y, size = int(rng.integers(width)), int(rng.integers(height)), int(rng.integers(5, 26))
        shade = int(rng.choice([255, 255, 0, rng.integers(256)]))
        line, shape = int(rng.integers(1, 3)), rng.choice(["text", "text", "label", "box", "ring"])
        text, font, font_scale = str(rng.choice(CAPTIONS)), int(rng.integers(3)), rng.uniform(0.3, 0.8)
        for picture in pair:
            if shape == "box":
                cv2.rectangle(picture, (x, y), (x + size + line * 6, y + size), shade, line)
            elif shape == "ring":
                cv2.circle(picture, (x, y), size, shade, line, cv2.LINE_AA)
            else:
                if shape == "label":
                    (text_width, text_height), _ = cv2.getTextSize(text, font, font_scale, line)
                    cv2.rectangle(picture, (x, y + 3), (x + text_width, y - text_height - 3), 255 - shade, -1)
                cv2.putText(picture, text, (x, y), font, font_scale, shade, line, cv2.LINE_AA)


def _with_edge(rng: Chance, pair: Pair) -> Pair:
    """The raster ends along a line. Beyond it is no data, or a black or white fill that nothing declares."""
    height, width = pair[0].shape
    y, x = np.ogrid[:height, :width]
    angle = rng.uniform(0, 2 * np.pi)
    along = (x - width / 2) * np.cos(angle) + (y - height / 2) * np.sin(angle)
    beyond = along > rng.uniform(0.4, 0.85) * along.max()
    fill = np.float32(rng.choice([np.nan, np.nan, pair[0].min(), pair[0].max()]))
    return [np.where(beyond, fill, picture) for picture in pair]


def photograph(rng: Chance, healthy_k: np.ndarray, faulty_k: np.ndarray) -> tuple[Pair, np.ndarray]:
    """Both pictures in one unknown unit, with NaN for no data, and the affine map (2, 3) to their pixels."""
    pair, to_camera = _through_optics(rng, [healthy_k.astype(np.float32), faulty_k.astype(np.float32)])
    pair = _through_sensor(rng, pair)
    if rng.happens(0.72):
        pair = _as_grey(rng, pair)
    if rng.happens(0.3):  # Stitching resamples.
        blur_px = rng.uniform(0.4, 0.9)
        pair = [cv2.GaussianBlur(picture, (0, 0), blur_px) for picture in pair]
    if rng.happens(0.1):
        pair = _with_edge(rng, pair)
    return pair, to_camera

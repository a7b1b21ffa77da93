"""What viewers draw on a picture before it is exported: captions, boxes and a colour bar."""

from __future__ import annotations

import cv2
import numpy as np

LETTERS = list("abcdehlmnopstTC0123456789.: ")


def _blend(image: np.ndarray, mask: np.ndarray, level: float) -> None:
    image += cv2.GaussianBlur(mask, (0, 0), 0.6) / np.float32(255) * (level - image)


def _add_caption(image: np.ndarray, rng: np.random.Generator) -> None:
    """A line of text, perhaps on a banner, and perhaps a box around what it names."""
    low, high = float(image.min()), float(image.max())
    text = "".join(rng.choice(LETTERS, rng.integers(4, 18)))
    left, base = rng.integers(-20, len(image), 2).tolist()
    font, scale, thickness = cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.3, 0.7), int(rng.integers(1, 3))
    (width, height), _ = cv2.getTextSize(text, font, scale, thickness)
    shapes, letters = np.zeros((2, *image.shape), np.uint8)
    if rng.random() < 0.6:
        cv2.rectangle(shapes, (left, base + 3), (left + width, base - height - 3), 255, cv2.FILLED)
    if rng.random() < 0.7:
        box_width, box_height = rng.integers(10, 45, 2).tolist()
        cv2.rectangle(shapes, (left, base + 3), (left + box_width, base + 3 + box_height), 255, thickness)
    cv2.putText(letters, text, (left, base), font, scale, 255, thickness)
    _blend(image, shapes, rng.uniform(low, high))
    _blend(image, letters, float(rng.choice([low, high])))


def _add_colour_bar(image: np.ndarray, rng: np.random.Generator) -> int:
    """A plain margin on the right, with a ramp of stepped levels in it. Returns the margin's first column."""
    size, low, high = len(image), float(image.min()), float(image.max())
    margin = int(size * rng.uniform(0.5, 0.8))
    image[:, margin:] = rng.uniform(low, high)
    left, width = margin + int(rng.integers(3, 18)), int(rng.integers(7, 32))
    steps = np.floor((np.arange(size) + rng.uniform(0, 200)) / rng.uniform(1, 16))
    steps += rng.normal(0, rng.uniform(0, 0.5), int(steps.max()) + 1)[steps.astype(int)]
    ramp = low + (high - low) * rng.uniform(0.3, 1) * steps / (steps.max() + 1)
    image[:, left : left + width] = ramp[:, None]
    return margin


def add_annotations(image: np.ndarray, corners: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw on some pictures. Returns which of the outlines, in pixels, still have their centre in view."""
    if rng.random() < 0.08:
        for _ in range(rng.integers(1, 3)):
            _add_caption(image, rng)
    if rng.random() < 0.025:
        return corners[..., 0].mean(axis=1) < _add_colour_bar(image, rng)
    return np.ones(len(corners), bool)

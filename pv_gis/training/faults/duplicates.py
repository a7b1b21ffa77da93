"""Near-duplicates: the same scene saved twice, resized, mirrored, cropped or shot again."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import euclidean_distances

# Two pictures are one scene if they differ by less than this share of what is usual within their classes.
FEATURE_SHARE = 0.55
THUMBNAIL_SHARE = 0.3
THUMBNAIL_PX = 16


def _thumbnails(pictures: np.ndarray) -> np.ndarray:
    small = np.stack([cv2.resize(one, (THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA) for one in pictures])
    return small.astype(np.float32) - small.mean(axis=(1, 2, 3), keepdims=True, dtype=np.float32)


def _near(distances: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """Measured against each class's own spread, because one plant's healthy modules are all alike."""
    usual = np.array([distances[np.ix_(labels == label, labels == label)].mean() for label in np.unique(labels)])
    return distances <= share * np.minimum.outer(usual[labels], usual[labels]) + 1e-3 * distances.mean()


def find_scenes(pictures: np.ndarray, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A scene number for each picture. Features see through a new framing, and thumbnails through a mirror or noise."""
    standard = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-6)
    small = _thumbnails(pictures)
    flat = small.reshape(len(small), -1)
    mirrored = (np.flip(small, axes).reshape(flat.shape) for axes in ((), 1, 2, (1, 2)))
    apart = np.min([euclidean_distances(flat, other) for other in mirrored], axis=0)
    linked = _near(euclidean_distances(standard), labels, FEATURE_SHARE) | _near(apart, labels, THUMBNAIL_SHARE)
    return connected_components(linked, directed=False)[1]

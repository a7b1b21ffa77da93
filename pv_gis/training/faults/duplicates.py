"""Near-duplicates: the same scene saved twice, resized, mirrored, cropped or shot again."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import euclidean_distances

from .stacks import FOLDS

# Two pictures are one scene if they differ by less than this share of what is usual within their classes.
FEATURE_SHARE = 0.55
THUMBNAIL_SHARE = 0.3
THUMBNAIL_PX = 16


def _thumbnails(pictures: np.ndarray) -> np.ndarray:
    small = np.stack([cv2.resize(one, (THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA) for one in pictures])
    return small.astype(np.float32) - small.mean(axis=(1, 2, 3), keepdims=True, dtype=np.float32)


def _relative(distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """As shares of each class's own spread, because one plant's healthy modules are all alike. Copies get 0."""
    usual = np.array([distances[np.ix_(labels == label, labels == label)].mean() for label in np.unique(labels)])
    rounding = 0.01 * distances.mean() + 1e-9
    return (distances > rounding) * distances / (np.minimum.outer(usual[labels], usual[labels]) + rounding)


def find_scenes(pictures: np.ndarray, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A scene number for each picture. Features see through a new framing, and thumbnails through a mirror or noise."""
    standard = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-6)
    small = _thumbnails(pictures)
    flat = small.reshape(len(small), -1)
    mirrored = (np.flip(small, axes).reshape(flat.shape) for axes in ((), 1, 2, (1, 2)))
    apart = np.minimum(
        _relative(euclidean_distances(standard), labels) / FEATURE_SHARE,
        _relative(np.min([euclidean_distances(flat, other) for other in mirrored], axis=0), labels) / THUMBNAIL_SHARE,
    )
    # Pictures that differ in little but brightness would chain up to one scene, so they are held to a finer measure.
    for strictness in (1, 0.5, 0.25, 0.1):
        scenes = connected_components(apart <= strictness, directed=False)[1]
        if all(len(set(scenes[labels == label])) >= FOLDS for label in np.unique(labels)):
            break
    return scenes

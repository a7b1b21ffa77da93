"""Further views of a picture. They are learnt from, never scored, and stay in their picture's scene."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator

from ...visual.model import is_tall

PAPER_VIEWS = 5  # it makes 525 pictures of 100
MAX_VIEWS = 8
MIN_ROWS_PER_CLASS = 15
PAPER_WARP_SHARE = 40 / 227


def view_counts(labels: np.ndarray, paper: bool) -> np.ndarray:
    """How many views each picture gets, itself included. Rare classes get more, which evens the classes out.

    By default only they get any, because a view costs as much time as a picture and tells far less.
    """
    sizes = np.bincount(labels)
    wanted = PAPER_VIEWS * sizes.mean() if paper else max(sizes.max() / 2, MIN_ROWS_PER_CLASS)
    return np.clip(np.round(wanted / sizes), 1, MAX_VIEWS).astype(int)[labels]


def _warped(picture: np.ndarray, rng: Generator, share: float, inwards: bool) -> np.ndarray:
    """With each corner moved by up to this share of a side."""
    square, size = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), picture.shape[1::-1]
    moved = square + (1 - 2 * square) * rng.uniform(0 if inwards else -share, share, (4, 2))
    matrix = cv2.getPerspectiveTransform(*((corners * size).astype(np.float32) for corners in (moved, square)))
    return cv2.warpPerspective(picture, matrix, size, borderMode=cv2.BORDER_REFLECT)


def paper_view(picture: np.ndarray, number: int, rng: Generator) -> np.ndarray:
    """One of the paper's transforms, at random: flip, blur, rotation, noise or warp. View 0 is the picture."""
    height, width = picture.shape[:2]
    match rng.integers(1, 6) if number else 0:
        case 1:
            return cv2.flip(picture, int(rng.integers(2)))
        case 2:
            return cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 2))
        case 3:
            turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-180, 180), 1)
            return cv2.warpAffine(picture, turn, (width, height), borderMode=cv2.BORDER_REFLECT)
        case 4:
            return np.clip(rng.normal(picture, rng.uniform(3, 15)), 0, 255).astype(np.uint8)
        case 5:
            return _warped(picture, rng, PAPER_WARP_SHARE, inwards=False)
    return picture


def default_view(picture: np.ndarray, number: int, rng: Generator) -> np.ndarray:
    """Only what keeps a fault as it is: noise looks like dust, and blur wipes out a crack. View 0 is the picture."""
    if number % 2:
        picture = cv2.flip(picture, 1)
    if number & 2 and is_tall(picture.shape):  # a crop has no top, but a photo has
        picture = cv2.flip(picture, 0)
    if number > 1:
        picture = cv2.convertScaleAbs(_warped(picture, rng, 0.08, inwards=True), alpha=rng.uniform(0.85, 1.15))
    return picture

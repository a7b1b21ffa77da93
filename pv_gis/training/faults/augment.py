"""Further views of a picture. They are learnt from, never scored, and stay in their picture's scene."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator

from ...simulate.rgb.views import develop

PAPER_VIEWS = 5  # it makes 525 pictures of 100
CROP_VIEWS, MAX_VIEWS = 3, 8
MIN_ROWS_PER_CLASS = 15
PAPER_WARP_SHARE = 40 / 227


def view_counts(labels: np.ndarray, paper: bool, crops: bool) -> np.ndarray:
    """How many views each picture gets, itself included. Rare classes get more, which evens the classes out.

    Photos of a common class get no other, because a view costs as much time as a photo and tells far less.
    """
    sizes = np.bincount(labels)
    wanted = PAPER_VIEWS * sizes.mean() if paper else max(sizes.max() / 2, MIN_ROWS_PER_CLASS)
    return np.clip(np.round(wanted / sizes), CROP_VIEWS if crops else 1, MAX_VIEWS).astype(int)[labels]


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


def photo_view(picture: np.ndarray, number: int, rng: Generator) -> np.ndarray:
    """Only what keeps a fault as it is: noise looks like dust, and blur wipes out a crack. View 0 is the picture."""
    if number % 2:
        picture = cv2.flip(picture, 1)
    if number > 1:
        picture = cv2.convertScaleAbs(_warped(picture, rng, 0.08, inwards=True), alpha=rng.uniform(0.85, 1.15))
    return picture


def crop_view(picture: np.ndarray, number: int, rng: Generator) -> np.ndarray:
    """As another flight would show the module: all of one raster's crops share its light, sharpness and compression."""
    if not number:
        return picture
    picture = _warped(cv2.flip(picture, int(rng.integers(-1, 2))), rng, 0.04, inwards=False)
    return develop(rng, picture.astype(np.float32) / 255)

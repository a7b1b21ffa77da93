"""Real crops of single modules, as surfaces and faults to put on rendered ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# Causes whose crops show one spot or several. People labelled the cause, so the number is not known.
SPOT_CAUSES = ("cell", "cell_multi", "cracking", "thin_film_spot", "thin_film_multi", "shading", "vegetation")
# In grey levels. A fainter fault is lost in its crop's own texture, which would then be learnt as a fault.
MIN_SPOT_GREY = 28
MIN_BAND_GREY = 14
# The labelled boxes take in a little of the frame.
FACE = np.s_[:, 2:-2, 2:-2]


@dataclass(frozen=True)
class RealCrops:
    """Each is (N, 36, 20). Surfaces have unit variance, and faults rise from 0 to about 1."""

    surfaces: np.ndarray
    spots: np.ndarray
    one_substring: np.ndarray
    two_substrings: np.ndarray


def _spots(faces: np.ndarray) -> np.ndarray:
    rises = (faces - np.median(faces, axis=(1, 2), keepdims=True)).clip(0)
    # What is hot at the very rim alone may be the ground.
    peaks = rises[:, 1:-1, 1:-1].max(axis=(1, 2), keepdims=True)
    clear = peaks.ravel() >= MIN_SPOT_GREY
    return rises[clear] / peaks[clear]


def _bands(faces: np.ndarray) -> np.ndarray:
    profiles = np.median(faces, axis=1, keepdims=True)
    cool = profiles[:, :, 3:-3].min(axis=2, keepdims=True)
    steps = profiles.max(axis=2, keepdims=True) - cool
    clear = steps.ravel() >= MIN_BAND_GREY
    return (faces - cool).clip(0)[clear] / steps[clear]


def sort_real_crops(images: np.ndarray, causes: np.ndarray) -> RealCrops:
    """From (N, 40, 24) grey levels and their causes, in the words of `thermal_cause`."""
    faces = images[FACE].astype(np.float32)
    surfaces = faces[causes == "healthy"][FACE]
    surfaces -= surfaces.mean(axis=(1, 2), keepdims=True)
    surfaces /= surfaces.std(axis=(1, 2), keepdims=True) + 1
    return RealCrops(
        surfaces,
        _spots(faces[np.isin(causes, SPOT_CAUSES)]),
        _bands(faces[causes == "diode"]),
        _bands(faces[causes == "diode_multi"]),
    )

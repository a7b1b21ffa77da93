"""Descriptors from PyRadiomics itself, through SimpleITK. Only a model trained with --all-descriptors needs this."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import SimpleITK
from radiomics import getFeatureClasses
from radiomics.featureextractor import RadiomicsFeatureExtractor

from .descriptors import BIN_WIDTH, IMAGES, split_name
from .views import View

LOG_SIGMAS = {"log-sigma-3-0-mm-3D": 3.0, "log-sigma-5-0-mm-3D": 5.0}
TEXTURE_CLASSES = ("firstorder", "glcm", "glrlm", "glszm", "gldm")

logging.getLogger("radiomics").setLevel(logging.ERROR)


def paper_descriptors() -> list[str]:
    """The paper's set: the segment's shape, and five classes on the original, LoG and wavelet images."""

    def current(group: str) -> list[str]:
        return [f"{group}_{name}" for name, old in getFeatureClasses()[group].getFeatureNames().items() if not old]

    textures = [feature for group in TEXTURE_CLASSES for feature in current(group)]
    return [
        *(f"segment/original_{feature}" for feature in current("shape2D")),
        *(f"segment/{image}_{feature}" for image in (*IMAGES, *LOG_SIGMAS) for feature in textures),
    ]


def _extractor(names: Sequence[str]) -> Any:
    images: dict[str, dict[str, Any]] = {}
    features = defaultdict(set)
    for _, image, feature in map(split_name, names):
        group, _, name = feature.partition("_")
        features[group].add(name)
        if image in LOG_SIGMAS:
            images["LoG"] = {"sigma": list(LOG_SIGMAS.values())}
        else:
            images["Original" if image == "original" else "Wavelet"] = {}
    # The images are two-dimensional already. With `force2D`, PyRadiomics would drop one of their axes.
    extractor = RadiomicsFeatureExtractor(binWidth=BIN_WIDTH, additionalInfo=False, minimumROIDimensions=1)
    extractor.disableAllImageTypes()
    extractor.enableImageTypes(**images)
    extractor.disableAllFeatures()
    extractor.enableFeaturesByName(**{group: sorted(names) for group, names in features.items()})
    return extractor


def _as_itk(pixels: np.ndarray, spacing: np.ndarray, margin_px: int) -> Any:
    image = SimpleITK.GetImageFromArray(np.pad(pixels, margin_px))
    image.SetSpacing(spacing[::-1].tolist())
    return image


def by_pyradiomics(views: dict[str, View], names: Sequence[str]) -> dict[str, np.ndarray]:
    """Each named descriptor's value for every outline."""
    columns: dict[str, np.ndarray] = {}
    for key in {split_name(name)[0] for name in names}:
        view, wanted = views[key], [name for name in names if split_name(name)[0] == key]
        extractor = _extractor(wanted)
        # PyRadiomics takes a mask without any background for an empty one.
        margin_px, mask = int(view.mask.all()), view.mask.astype(np.uint8)
        rows = [
            extractor.execute(_as_itk(image, spacing, margin_px), _as_itk(mask, spacing, margin_px))
            for image, spacing in zip(view.images, view.spacing, strict=True)
        ]
        columns |= {name: np.real([row[name.partition("/")[2]] for row in rows]) for name in wanted}
    return columns

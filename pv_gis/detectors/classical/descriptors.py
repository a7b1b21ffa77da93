"""PyRadiomics descriptors, named as `VIEW/IMAGE_CLASS_FEATURE`: `segment/wavelet-LH_firstorder_Variance`.

PyRadiomics takes milliseconds for one segment. The descriptors in the tables below are computed here for all
segments at once, with the same values. Any other is computed by PyRadiomics itself.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from .views import SUMMARY_VIEWS, TEXTURE_VIEWS, View, make_views

BIN_WIDTH = 25
BATCH = 512
_COIF1_LOW = np.array(
    [
        -0.015655728135791993,
        -0.07273261951252645,
        0.3848648468648578,
        0.8525720202116004,
        0.3378976624574818,
        -0.07273261951252645,
    ]
)
_COIF1 = {"L": _COIF1_LOW, "H": _COIF1_LOW[::-1] * [-1, 1, -1, 1, -1, 1]}
IMAGES = ("original", "wavelet-LH", "wavelet-HL", "wavelet-HH", "wavelet-LL")
_NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))


@cache
def _wavelet_matrix(band: str, size: int) -> np.ndarray:
    """One level of the stationary transform of a row of even length, which wraps round."""
    shifted = [tap * np.roll(np.eye(size), index - 3, axis=1) for index, tap in enumerate(_COIF1[band])]
    return np.sum(shifted, axis=0, dtype=np.float32)


@dataclass(frozen=True)
class _Region:
    """One filtered image of a view, with what its descriptors share."""

    view: View
    image: str

    @cached_property
    def values(self) -> np.ndarray:
        """(N, pixels in the mask)"""
        images = self.view.images
        if self.image != "original":
            across, down = self.image[-2], self.image[-1]
            images = _wavelet_matrix(down, images.shape[1]).T @ images @ _wavelet_matrix(across, images.shape[2])
        return images.reshape(len(images), -1).compress(self.view.mask.ravel(), axis=1).astype(np.float64)

    @cached_property
    def ordered(self) -> np.ndarray:
        return np.sort(self.values, axis=1)

    @cached_property
    def deviations(self) -> np.ndarray:
        return self.values - self.values.mean(axis=1, keepdims=True)

    @cached_property
    def squares(self) -> np.ndarray:
        return np.square(self.deviations)

    @cached_property
    def variance(self) -> np.ndarray:
        return self.squares.mean(axis=1)

    def percentile(self, percent: float) -> np.ndarray:
        last = self.ordered.shape[1] - 1
        index, share = divmod(last * percent / 100, 1)
        if not share:
            return self.ordered[:, int(index)]
        return self.ordered[:, int(index)] * (1 - share) + self.ordered[:, int(index) + 1] * share

    def moment(self, factor: np.ndarray, power: float) -> np.ndarray:
        """The mean of the squared deviations times `factor`, over a power of the variance. 0 for a flat region."""
        return np.vecdot(self.squares, factor) / factor.shape[1] / np.where(self.variance, self.variance, 1) ** power

    @cached_property
    def steps(self) -> list[np.ndarray]:
        """For each direction, how many grey levels apart the neighbours in the mask are."""
        levels = np.floor(self.values / BIN_WIDTH).astype(np.float32)
        index = np.pad(np.where(self.view.mask, self.view.mask.cumsum().reshape(self.view.mask.shape), 0), 1)
        pairs = (np.stack([index, np.roll(index, step, axis=(0, 1))]).reshape(2, -1) for step in _NEIGHBOURS)
        inside = (pair[:, pair.all(axis=0)] - 1 for pair in pairs)
        return [np.abs(levels.take(one, axis=1) - levels.take(other, axis=1)) for one, other in inside if len(one)]

    def over_directions(self, weight: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return np.mean([weight(steps).mean(axis=1) for steps in self.steps], axis=0)

    @cached_property
    def axes(self) -> np.ndarray:
        """(N, 2): the lengths of the mask's minor and major axis."""
        spread = np.cov(np.nonzero(self.view.mask), bias=True)
        return 4 * np.sqrt(
            np.linalg.eigvalsh(spread * self.view.spacing[:, None] * self.view.spacing[..., None]).clip(0)
        )


SHAPE: dict[str, Callable[[_Region], np.ndarray]] = {
    "shape2D_PixelSurface": lambda r: r.view.mask.sum() * r.view.spacing.prod(axis=1),
    "shape2D_MinorAxisLength": lambda r: r.axes[:, 0],
    "shape2D_MajorAxisLength": lambda r: r.axes[:, 1],
    "shape2D_Elongation": lambda r: r.axes[:, 0] / r.axes[:, 1],
}
FIRST_ORDER: dict[str, Callable[[_Region], np.ndarray]] = {
    "firstorder_Minimum": lambda r: r.percentile(0),
    "firstorder_10Percentile": lambda r: r.percentile(10),
    "firstorder_Median": lambda r: r.percentile(50),
    "firstorder_90Percentile": lambda r: r.percentile(90),
    "firstorder_Maximum": lambda r: r.percentile(100),
    "firstorder_InterquartileRange": lambda r: r.percentile(75) - r.percentile(25),
    "firstorder_Mean": lambda r: r.values.mean(axis=1),
    "firstorder_Variance": lambda r: r.variance,
    "firstorder_Skewness": lambda r: r.moment(r.deviations, 1.5),
    "firstorder_Kurtosis": lambda r: r.moment(r.squares, 2),
}
COOCCURRENCE: dict[str, Callable[[_Region], np.ndarray]] = {
    "glcm_Contrast": lambda r: r.over_directions(np.square),
    "glcm_DifferenceAverage": lambda r: r.over_directions(np.abs),
    "glcm_Id": lambda r: r.over_directions(lambda steps: 1 / (1 + steps)),
}
BATCHED = SHAPE | FIRST_ORDER | COOCCURRENCE
# What training chooses from by default. A wider choice of the batched ones is slower, and no better.
DEFAULT_DESCRIPTORS = (
    *(f"segment/original_{feature}" for feature in SHAPE),
    *(f"{view}/original_{feature}" for view in TEXTURE_VIEWS for feature in FIRST_ORDER),
    *(f"core/original_{feature}" for feature in COOCCURRENCE),
    *(f"{view}/wavelet-{bands}_firstorder_Variance" for view in TEXTURE_VIEWS for bands in ("LH", "HL", "HH")),
    *(f"{view}/original_firstorder_{name}" for view in SUMMARY_VIEWS for name in ("Minimum", "Median", "Maximum")),
)


def split_name(name: str) -> tuple[str, str, str]:
    """The view, the image and the feature with its class."""
    view, _, rest = name.partition("/")
    image, _, feature = rest.partition("_")
    return view, image, feature


def is_batched(name: str) -> bool:
    _, image, feature = split_name(name)
    # A flat region's wavelets lie on the edge of a bin, where rounding would decide their grey levels.
    return feature in BATCHED if image == "original" else image in IMAGES and feature in FIRST_ORDER


def _describe(views: dict[str, View], names: Sequence[str]) -> np.ndarray:
    columns: dict[str, np.ndarray] = {}
    if others := [name for name in names if not is_batched(name)]:
        from .radiomics import by_pyradiomics

        columns = by_pyradiomics(views, others)
    regions: dict[tuple[str, str], _Region] = {}
    for name in filter(is_batched, names):
        view, image, feature = split_name(name)
        columns[name] = BATCHED[feature](regions.setdefault((view, image), _Region(views[view], image)))
    return np.column_stack([columns[name] for name in names])


def describe(values: np.ndarray, corners: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """(N, len(names)): the descriptors of outlines, in pixels of `values`."""
    batches = (make_views(values, corners[start : start + BATCH]) for start in range(0, len(corners), BATCH))
    return np.concatenate([np.empty((0, len(names))), *(_describe(views, names) for views in batches)])

"""The pictures of an outline that descriptors are computed on.

The paper has one, the dilated segment. Its texture doesn't say whether an outline is one module, half of one or
two, nor tell a module from the even shadow beside it. So there are also its core, the lines along and across it,
and how it compares with the four cells around it.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from ...geometry.modules import sides, upright
from ..filters import MAX_OUTLIER_SHARE, OUTLIER_SIGMAS, sample

# Every outline is resampled to one upright chip, so that descriptors ignore its angle and can be batched.
OUTLINE_PX = (28, 16)
MARGIN_PX = 6
DILATION_PX = 6
GREY_PER_SIGMA = 64
# How far a seam may be from the outline's side.
SLACK_PX = 2
# A line is averaged over this many stretches of its length, and a seam shows in all of them.
STRETCHES = 4
LINE_BLUR_PX = 0.9
MIN_LINE = 1e-3
# In a saturated place, anything below this share of the value is an error of float32, not a texture.
ROUNDING = 2e-6
# The outline and the cells beside its long and its short sides, each as a coarse chip with a margin of one pixel.
CELLS = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
CELL_PX = (10, 8)
MIN_SPREAD = 0.003

TEXTURE_VIEWS = ("segment", "core")
_STRIPS = ("faint-side", "clear-side", "inside", "middle", "inside-to-side", "middle-to-side")
_PARTS = (*(f"{strip}-{form}" for strip in _STRIPS for form in ("peaks", "profile")), "beyond")
_COMPARISONS = ("level", "roughness", "contrast", "correlation")
_ONE_WAY = tuple(f"{way}-{part}" for way in ("long", "short") for part in (*_PARTS, *_COMPARISONS))
SUMMARY_VIEWS = (*_ONE_WAY, "all-level", "all-distance", "all-roughness", "all-correlation")


@dataclass(frozen=True)
class View:
    """What PyRadiomics takes, for N outlines: images (N, h, w), one mask (h, w), and pixels' height and width."""

    images: np.ndarray
    mask: np.ndarray
    spacing: np.ndarray


def _sample(values: np.ndarray, corners: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """(N, places): the image at places that are given in sides from each outline's centre."""
    whole, fraction = np.divmod(corners.mean(axis=1, keepdims=True) - 0.5, 1)
    affine = np.concatenate([sides(corners), fraction], axis=1).astype(np.float32)
    places = np.array([across, down, np.ones_like(down)], np.float32).reshape(3, -1)
    dx, dy = (np.ascontiguousarray(affine[..., axis]) @ places for axis in (0, 1))
    x, y = whole.astype(np.float32).transpose(2, 0, 1)
    return sample(values, x, y, dx, dy)


def _grid(shape: tuple[int, int], margin_px: int) -> list[np.ndarray]:
    """Across and down, in sides, for each pixel of a chip."""
    return list(np.meshgrid(*((np.arange(-margin_px, size + margin_px) + 0.5) / size - 0.5 for size in shape[::-1])))


def _standardised(rows: np.ndarray) -> np.ndarray:
    means = rows.mean(axis=-1, keepdims=True)
    rows = rows - means
    spreads = np.sqrt(np.vecdot(rows, rows) / rows.shape[-1])[..., None]
    return rows / np.where(spreads > ROUNDING * np.abs(means), spreads, np.inf)


def _chips(values: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Each with the paper's outlier correction, and in standard deviations from its mean."""
    across, down = _grid(OUTLINE_PX, MARGIN_PX)
    chips = _standardised(_sample(values, corners, across, down))
    rare = (chips > OUTLIER_SIGMAS).mean(axis=1, keepdims=True) < MAX_OUTLIER_SHARE
    ceiling = np.where(rare, np.float32(OUTLIER_SIGMAS), np.inf)
    return _standardised(np.minimum(chips, ceiling)).reshape(-1, *down.shape)


def _outline_mask(inset_px: int) -> np.ndarray:
    return np.pad(np.ones(np.subtract(OUTLINE_PX, 2 * inset_px), np.uint8), MARGIN_PX + inset_px)


def _lines(chips: np.ndarray) -> np.ndarray:
    """How much colder than its two sides each column is: before the outline, in each of its stretches, and after it."""
    count, _, width = chips.shape
    inner = chips[:, MARGIN_PX:-MARGIN_PX].reshape(count, STRETCHES, -1, width).mean(axis=2)
    clear = MARGIN_PX - SLACK_PX
    before, after = (rows.mean(axis=1, keepdims=True) for rows in (chips[:, :clear], chips[:, -clear:]))
    kernel = np.convolve(cv2.getGaussianKernel(7, LINE_BLUR_PX).ravel(), [1, -2, 1])[None]
    stretches = np.concatenate([before, inner, after], axis=1).reshape(-1, width)
    return cv2.filter2D(stretches, -1, kernel, borderType=cv2.BORDER_REPLICATE).reshape(count, -1, width)


def _both_sides(lines: np.ndarray) -> np.ndarray:
    """(N, 2, stretches, columns): the strips in which the two seams are expected."""
    return np.stack([lines, lines[..., ::-1]], axis=1)[..., MARGIN_PX - SLACK_PX : MARGIN_PX + SLACK_PX]


def _seams(lines: np.ndarray) -> np.ndarray:
    """(N, 2): the strength of the cold line along each side."""
    return _both_sides(lines[:, 1:-1]).mean(axis=2).max(axis=2).clip(0) + MIN_LINE


def _line_images(lines: np.ndarray) -> list[np.ndarray]:
    """One direction's images, in the order of `_PARTS`."""
    seams = _seams(lines)
    lines = np.where((seams[:, 0] < seams[:, 1])[:, None, None], lines, lines[..., ::-1])
    edges, faintest = _both_sides(lines), seams.min(axis=1)[:, None, None]
    inset, half = MARGIN_PX + SLACK_PX + 1, lines.shape[2] // 2
    inside, middle = lines[:, 1:-1, inset:-inset], lines[:, 1:-1, half - SLACK_PX : half + SLACK_PX]
    strips = (edges[:, 0, 1:-1], edges[:, 1, 1:-1], inside, middle, inside / faintest, middle / faintest)
    # The seams of a table run up to the bare ground beside it, and stop there.
    within = np.abs(edges[:, :, 1:-1].mean(axis=2)).max(axis=2).min(axis=1)
    beyond = np.abs(edges[:, :, [0, -1]]).max(axis=3).min(axis=1) / (within[:, None] + MIN_LINE)
    return [*(image for strip in strips for image in (strip.max(axis=2), strip.mean(axis=1))), beyond]


def _comparisons(values: np.ndarray, corners: np.ndarray) -> list[np.ndarray]:
    """(N, 4) for each of `_COMPARISONS`: each cell beside the outline against the outline itself."""
    across, down = (
        np.add.outer(steps, grid) for steps, grid in zip(np.transpose(CELLS), _grid(CELL_PX, 1), strict=True)
    )
    cells = _standardised(_sample(values, corners, across, down)).reshape(len(corners), *down.shape)
    cores = cells[..., 2:-2, 2:-2].reshape(len(corners), len(CELLS), -1)
    cells = cells.reshape(len(corners), len(CELLS), -1)
    level, roughness, contrast = cores.mean(axis=2), cores.std(axis=2) + MIN_SPREAD, cells.std(axis=2) + MIN_SPREAD
    patterns = (cells - cells.mean(axis=2, keepdims=True)) / contrast[..., None]
    return [
        (level[:, 1:] - level[:, :1]) / contrast[:, :1],
        roughness[:, 1:] / roughness[:, :1],
        contrast[:, 1:] / contrast[:, :1],
        np.vecdot(patterns[:, 1:], patterns[:, :1]) / patterns.shape[2],
    ]


def make_views(values: np.ndarray, corners: np.ndarray) -> dict[str, View]:
    """Each view of at least one outline, in pixels of `values`."""
    corners = upright(corners)
    chips = _chips(values, corners)
    spacing = np.linalg.norm(sides(corners), axis=2)[:, ::-1] / OUTLINE_PX
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (DILATION_PX + 1, DILATION_PX + 1))
    masks = cv2.dilate(_outline_mask(0), disc), _outline_mask(SLACK_PX + 1)
    grey = chips * GREY_PER_SIGMA
    views = {name: View(grey, mask > 0, spacing) for name, mask in zip(TEXTURE_VIEWS, masks, strict=True)}

    long, short = _lines(chips), _lines(chips.transpose(0, 2, 1))
    # Warm seams are turned into cold ones. They are the rarer kind, so they must be clearly the stronger.
    cold, warm = ((_seams(sign * long) * _seams(sign * short)).prod(axis=1) for sign in (1, -1))
    polarity = np.where(warm > 2 * cold, np.float32(-1), 1)[:, None, None]
    compared = _comparisons(values, corners)
    summaries = [
        image
        for lines, beside in ((long, np.s_[:2]), (short, np.s_[2:]))
        for image in (*_line_images(lines * polarity), *(pairs[:, beside] for pairs in compared))
    ]
    # A gap in a table has seams all round, but is unlike every one of its neighbours.
    level, roughness, _, correlation = compared
    summaries += [level, np.abs(level), roughness, correlation]
    for name, image in zip(SUMMARY_VIEWS, summaries, strict=True):
        views[name] = View(image[:, None], np.ones((1, image.shape[1]), bool), spacing)
    return views

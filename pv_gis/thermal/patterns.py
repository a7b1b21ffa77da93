"""Patterns within a module, each measured against what its neighbours show at the same place.

A pattern must stand out from the usual scatter around it and, where there are temperatures, reach the standard's ΔT.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..geometry.modules import Modules
from .measure import CELLS, Faces
from .neighbours import ACROSS_TABLES, CHUNK, Crowds, Links, find_peers, pick, places, quantiles, template
from .regions import STRING_MODULES
from .standard import PATTERNS, Standard

# Each in units of its own usual value in the crowd around the module.
SPOT_SCATTERS = 2.4
BAND_SCATTERS = 7.0
ROUGH_SCATTERS = 2.5
PATCH_SCATTERS = 5.0
# The second difference from cell to cell, as a share of the range: 0.3 or more at a step, under 0.25 in a glint.
SHARP_BEND = 0.28
# Where healthy junction boxes don't show, anything hotter at their usual place is more likely a cell.
UNSEEN_BOX_K = 9.0
# A patchwork's mean lies at least this far from its cool cells to its peak; that of a few hot cells does not.
PATCHWORK_COVER = 0.13
ALIKE = 3


@dataclass(frozen=True)
class Patterns:
    """Differences are in the raster's own unit."""

    kind: np.ndarray  # `thermal_class`; None where the module is not seen
    reference: np.ndarray  # what the module would read if it were healthy
    excess: np.ndarray  # of the module's mean; for a substring, of that
    substrings: np.ndarray
    usual_spot: np.ndarray


def _adjoining(values: np.ndarray, links: Links) -> np.ndarray:
    """(N, 4, ...): across each side, the adjoining module's `values` for the side that faces it. NaN for none."""
    beyond = np.full(values.shape, np.nan, np.float32)
    pairs, sides = (each[links.kind != ACROSS_TABLES] for each in (links.pairs, links.sides))
    beyond[pairs, sides] = values[pairs[:, ::-1], sides[:, ::-1]]
    return beyond


def _highest_adjoining(values: np.ndarray, links: Links) -> np.ndarray:
    return np.fmax.reduce(_adjoining(values[:, None].repeat(4, axis=1), links), axis=1)


def _spots(faces: Faces, peers: np.ndarray, beyond: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's spot beyond what the peers have there, such as a junction box; and what they have."""
    spots, around, beyond = faces.spots[rows], faces.body[rows].copy(), beyond[rows]
    used, index = np.unique(peers[rows], return_inverse=True)
    # Outlines are not exact, so a peer's box may show in the next cell.
    widened = ndimage.maximum_filter(faces.spots[used], (1, 3, 3))
    common = template(widened, np.where(peers[rows] < 0, -1, index.reshape(peers[rows].shape)))
    # A ripple in the cool rim is no spot: it must rise above the module's middle cell too.
    rise = spots + around - np.sort(around.reshape(len(spots), -1), axis=1)[:, spots[0].size // 2, None, None]
    # The crest of a glint is low beside the glint itself, and warmth that goes on in the next module is not this one's.
    for side, edge in enumerate((around[:, :, 0], around[:, :, -1], around[:, 0], around[:, -1])):
        np.fmax(edge, 1.5 * beyond[:, side].repeat(edge.shape[1] // 3, axis=1), out=edge)
    return np.where(spots > around, np.minimum(spots - common, rise), 0), common


def _boxes(common: np.ndarray, mild: np.ndarray) -> np.ndarray:
    """The cells that may hold a junction box: where the peers show theirs, or for a `mild` spot either end's middle."""
    ends, midline = np.zeros((2, *CELLS), bool)
    ends[[0, 1, -2, -1], 2:4], midline[5:7] = True, True
    flat = np.sort(common.reshape(len(common), -1), axis=1)[:, :, None, None]
    shown = (ends | midline) & (common > np.maximum(3 * flat[:, 24], flat[:, -1] / 2))
    return np.where(shown.any(axis=(1, 2), keepdims=True), shown, ends & mild[:, None, None])


def _count_spots(hot: np.ndarray) -> np.ndarray:
    structure = np.zeros((3, 3, 3), bool)
    structure[1] = True
    return np.diff(np.maximum.accumulate(ndimage.label(hot, structure)[0].max(axis=(1, 2))), prepend=0)


def _bands(faces: Faces, peers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The step between a module's thirds, how many of them are warm, and how warm."""
    columns = np.sort(faces.body.reshape(-1, 2, CELLS[0] // 2, CELLS[1]), axis=2)[:, :, 2:4].mean(axis=2)
    columns -= template(columns, peers)
    bands = np.maximum(columns[..., ::2], columns[..., 1::2])
    low, middle, high = np.moveaxis(np.sort(bands, axis=2), 2, 0)
    # An even slope across the module gives equal gaps between its thirds, and so no step.
    step = np.abs(high - 2 * middle + low)
    # No slope peaks in the central third, even if an inexact outline lets that reach into the next.
    step = np.where(bands[..., 1] == high, np.maximum(step, high - (middle + low) / 2), step)
    rows, half = np.arange(len(step)), step.argmax(axis=1)
    count = 1 + (middle - low > 0.75 * (high - low))[rows, half]
    # One half alone is a half-cut module's substring, but is more easily chance.
    whole = step.min(axis=1) > step.max(axis=1) / 2
    height = np.where(whole, columns.mean(axis=1).max(axis=1), columns[rows, half].max(axis=1))
    return np.where(whole, step.min(axis=1), step.max(axis=1) / 2), count, height


def _alike(level: np.ndarray, peers: np.ndarray) -> np.ndarray:
    """The peers that are most like each module: those on its side of any stitching step."""
    order = np.argsort(np.abs(pick(level, peers) - level[:, None]), axis=1)
    return np.take_along_axis(peers, order[:, :ALIKE], axis=1)


def _spot_kinds(
    faces: Faces, peers: np.ndarray, beyond: np.ndarray, limit: np.ndarray, box_limit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each module's pattern of spots, or "", and the height of its peers' junction boxes."""
    kinds, box = np.empty(len(limit), object), np.empty(len(limit))
    for start in range(0, len(limit), CHUNK):
        rows = slice(start, start + CHUNK)
        spots, common = _spots(faces, peers, beyond, rows)
        highest = spots.max(axis=(1, 2))
        hot = spots > np.maximum(limit[rows], highest / 4)[:, None, None]
        count, in_box = _count_spots(hot), (hot <= _boxes(common, ~(highest > box_limit[rows]))).all(axis=(1, 2))
        kinds[rows] = np.select([count == 0, in_box, count == 1], ["", "junction_box", "hot_spot"], "multi_hot_spot")
        box[rows] = common.max(axis=(1, 2))
    return kinds, box


def _patches(faces: Faces) -> tuple[np.ndarray, np.ndarray]:
    """The range of a module's inner cells, and whether it comes with a sharp edge, which a glint never has."""
    inner = faces.body[:, 1:-1, 1:-1]
    bend = np.maximum(*(np.abs(np.diff(inner, 2, axis)).max(axis=(1, 2)) for axis in (1, 2)))
    spread = np.ptp(inner, axis=(1, 2))
    return spread, bend > SHARP_BEND * spread


def find_patterns(
    faces: Faces,
    modules: Modules,
    links: Links,
    regions: tuple[np.ndarray, np.ndarray],
    standard: Standard,
    sun: np.ndarray,
) -> Patterns:
    """`regions` is from `warm_regions`. `sun` is what 1 K at full sun reads on each module: 0 without temperatures."""
    warmth, region_size = regions
    # These measures are smoothed, and so read low. The caller holds the final ΔT against the standard.
    least = {pattern: 0.6 * standard.least_k(pattern) * sun for pattern in PATTERNS}
    seen, level = np.isfinite(faces.level), faces.level - warmth
    crowds = Crowds(places(modules.centres, modules.block))
    rough = faces.roughness > ROUGH_SCATTERS * crowds.usual(faces.roughness)
    peers = find_peers(modules, np.arange(len(modules)), seen & ~rough)
    alike = _alike(level, peers)
    reference = quantiles(pick(faces.mean - warmth, alike))[0]
    above = faces.level - quantiles(pick(level, alike))[0]
    # What a module's warm part must exceed: the warmer peers, who may be on that side of a stitching step, ...
    warmer_peers = quantiles(pick(level, peers), (0.75,))[0] - level
    # ... and the near edges of the modules that adjoin it.
    edges = faces.edges()
    edges += level[:, None, None] - template(edges, peers)
    beyond = _adjoining(edges, links) - level[:, None, None]

    usual_spot = crowds.usual(faces.spots.max(axis=(1, 2)))
    spot_limit = np.maximum(SPOT_SCATTERS * usual_spot, np.minimum(least["hot_spot"], least["junction_box"]))
    spot_kind, box = _spot_kinds(faces, peers, beyond, spot_limit, np.where(sun > 0, UNSEEN_BOX_K * sun, np.inf))

    spread, sharp = _patches(faces)
    top = faces.body.max(axis=(1, 2))
    patch_limit = np.maximum(PATCH_SCATTERS * crowds.usual(spread), least["hot_spot"])
    patched = np.minimum(spread, top - warmer_peers) > patch_limit
    glint = patched & ~sharp
    near_glint = glint | (_highest_adjoining(glint, links) > 0)
    own_patch = patched & sharp & ~near_glint & (np.fmax.reduce(beyond, axis=(1, 2)) < 0.4 * top)

    step, substrings, band = _bands(faces, peers)
    band_limit = np.maximum(BAND_SCATTERS * crowds.usual(step), least["substring"])
    # An adjoining module with a fault of its own says nothing about steps.
    edges[rough | (spot_kind != "")] = np.nan
    goes_on = np.fmax(np.fmax.reduce(_adjoining(edges, links), axis=(1, 2)) - level, warmer_peers)
    substring = (step > band_limit) & (band + above > band_limit) & ~(goes_on > 0.7 * band) & ~near_glint

    excess, lift = faces.mean - reference, faces.mean - faces.level
    patchwork = rough & (excess > least["patchwork"]) & (faces.roughness > 0.1 * lift)
    rules: list[tuple[np.ndarray, np.ndarray | str]] = [
        (patchwork & (lift > PATCHWORK_COVER * (faces.peak - faces.level)), "patchwork"),
        (spot_kind != "", spot_kind),
        (substring, "substring"),
        (own_patch, np.where(step > np.maximum(band_limit, spread / 2), "substring", "hot_spot")),
        (glint, "glint"),
        ((warmth > 0) & (region_size >= STRING_MODULES), "warm_string"),
        ((warmth > 0) & near_glint, "glint"),
        (warmth > 0, "warm_module"),
    ]
    kind = np.where(seen, "normal", np.array(None))
    for applies, name in reversed(rules):
        kind = np.where(applies & seen, name, kind)
    even = (kind == "warm_string") | (kind == "warm_module")
    excess = np.select([kind == "substring", even], [band + above, above], excess)
    reference = reference + np.where(kind == "junction_box", box, 0)
    return Patterns(kind, reference, excess, substrings, usual_spot)

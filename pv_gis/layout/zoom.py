"""The scale at which the net sees a plant best.

It expects modules of about 1 m by 2 m. Thin film, an oblique view or a wrong pixel size gives other sizes.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely

from ..detectors.base import Detector
from ..detectors.net import NetDetector
from ..geometry.modules import Modules, sides
from ..raster.source import Raster
from ..work import Work
from .belief import MIN_CLEAR_CONFIDENCE, clear_tables
from .detection import detect_modules
from .tables import group_into_tables

ZOOMS = (0.75, 1.35)
# They are tried only if less than this share of the detected area is clear.
GOOD_CLEAR_SHARE = 0.85
# With less than this share clear, a zoom has only traded one misreading for another.
MIN_CLEAR_SHARE = 0.55
# A few outlines are no plant, and a search for the scale that shows most of them would only find phantoms.
MIN_MODULES = 20
# A zoom must make this many times as much area clear, to be worth a second pass over the raster.
MIN_GAIN = 1.15
# One that brings the modules closer to the usual size need only do about as well.
USUAL_MODULE_M2, MIN_GAIN_IF_MORE_USUAL = 1.7, 0.95
# They are tried on a square of this size, in tiles of a size that no option changes.
SAMPLE_M, SAMPLE_TILE_PX = 64, 1024


def scaled(geometry: Any, factor: float) -> Any:
    """Scale a geometry, or an array of them, about the frame's origin. None stays None."""
    return shapely.transform(geometry, lambda xy: xy * factor)


def _area_m2(modules: Modules) -> float:
    return float(np.abs(np.linalg.det(sides(modules.corners))).sum())


def _clear_modules(modules: Modules) -> Modules:
    """Keep the sure and steady modules of clear tables."""
    if not len(modules):
        return modules
    tables = group_into_tables(modules)
    is_sure = modules.confidence >= MIN_CLEAR_CONFIDENCE
    return modules[clear_tables(tables)[tables.table] & tables.steady & is_sure]


def _central_square(modules: Modules) -> shapely.Polygon:
    """A square around the module that is nearest to the middle of all."""
    centres = modules.centres
    middle = centres[np.linalg.norm(centres - np.median(centres, axis=0), axis=1).argmin()].round()
    return shapely.box(*(middle - SAMPLE_M / 2), *(middle + SAMPLE_M / 2))


def _clear_share(modules: Modules) -> float:
    return _area_m2(_clear_modules(modules)) / _area_m2(modules) if len(modules) else 0.0


def _within(square: shapely.Polygon, modules: Modules) -> Modules:
    return modules[shapely.contains_xy(square, modules.centres)]


def _gain_needed(module_m2: float, zoom: float) -> float:
    misfit, zoomed_misfit = np.abs(np.log(np.array([1, zoom**2]) * module_m2 / USUAL_MODULE_M2))
    return MIN_GAIN_IF_MORE_USUAL if zoomed_misfit < misfit else MIN_GAIN


def best_zoom(detections: Modules, raster: Raster, detector: Detector, work: Work) -> float:
    """Choose the factor by which to magnify a raster, given its detections as it is. 1 unless another clearly pays."""
    # The paper's methods are as sure of halves and pairs as of modules, so their confidence can't choose a scale.
    if not isinstance(detector, NetDetector):
        return 1.0
    if len(detections) < MIN_MODULES or _clear_share(detections) >= GOOD_CLEAR_SHARE:
        return 1.0

    square = _central_square(detections)
    clear_m2 = _area_m2(_clear_modules(_within(square, detections)))
    module_m2 = _area_m2(detections) / len(detections)
    best, best_gain_m2 = 1.0, 0.0
    for zoom in ZOOMS:
        zoomed_square = scaled(square, zoom)
        zoomed = detect_modules(raster.magnified(zoom), detector, work, SAMPLE_TILE_PX, zoomed_square).modules
        zoomed = _within(zoomed_square, zoomed)
        gain_m2 = _area_m2(_clear_modules(zoomed)) / zoom**2 - _gain_needed(module_m2, zoom) * clear_m2
        if gain_m2 > best_gain_m2 and _clear_share(zoomed) >= MIN_CLEAR_SHARE:
            best, best_gain_m2 = zoom, gain_m2
    return best

"""The fault class of each module, from the RGB raster, or the reason why it has none."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..alignment.rgb_shifts import RgbShifts
from ..geometry.modules import Modules, sides, upright
from ..raster.crops import batches, read_crops
from ..raster.source import Raster
from ..work import Work
from .model import GOOD, NO_MODULE, SHIPPED_MODEL, FaultModel, Shape, is_tall, load_model, nearest_shape

# A false alarm costs a site visit, so a module is called faulty only where `good` is this unlikely.
MAX_GOOD_PROBABILITY = 0.25
MIN_COVERED_SHARE = 0.95
TASK_PX = 2_000_000
PROBES = 12

NO_PIXELS = "The RGB raster has no data on part of this module."
UNKNOWN = "The RGB picture of this module is unlike anything that the fault model knows."
ONLY_CLOSE_UPS = "The fault model knows only close-ups, unlike this RGB raster. Train one on modules from a raster."


def check_model(model: Path | None) -> Path:
    """The file that will be used. A wrong one is refused now, before any work is done."""
    load_model(model)
    return model or SHIPPED_MODEL


def classify_modules(
    rgb: Sequence[Raster], modules: Modules, shifts: RgbShifts, model: Path | None, work: Work
) -> pd.DataFrame:
    """A row per module, with a `fault_class` or a `fault_note`. One with a class notes what could not be checked."""
    names, notes = np.full(len(modules), None), np.array(shifts.note, dtype=object)
    confidence = np.full(len(modules), np.nan)
    for index, raster in enumerate(rgb):
        rows = np.flatnonzero(shifts.raster == index)
        if not len(rows):
            continue
        known = load_model(model)
        if not _visible(known, raster.gsd_m).any():
            limit_cm = 100 * max(known.max_gsd_m.values())
            notes[rows] = (
                f"The RGB raster is too coarse at {100 * raster.gsd_m:.3g} cm a pixel; "
                f"the fault model needs {limit_cm:.3g} cm or finer."
            )
            continue
        corners = upright(modules.corners[rows] + shifts.shift_m[rows, None])
        shape = crop_shape(known.shapes, corners, raster.gsd_m, known.margin)
        parts, task = crop_tasks(raster, corners, shape), partial(_look, raster, model, shape)
        if not is_tall(shape):
            # A model for photos takes a second a module, so a few are tried before a whole plant is.
            _, novelty, _ = task(corners[:: -(-len(rows) // PROBES)])
            if (novelty > 1).mean() > 0.8:
                notes[rows] = ONLY_CLOSE_UPS
                continue
        for part, seen in zip(parts, work.map("Naming RGB faults", task, [corners[p] for p in parts]), strict=True):
            names[rows[part]], confidence[rows[part]], notes[rows[part]] = decide(known, raster.gsd_m, *seen)
    return pd.DataFrame({"fault_class": names, "fault_confidence": confidence, "fault_note": notes})


def crop_shape(shapes: Sequence[Shape], corners: np.ndarray, gsd_m: float, margin: float) -> Shape:
    """The shape that suits the raster's own pixels: a tall one, if there is any."""
    size_px = np.median(np.linalg.norm(sides(corners), axis=2), axis=0) * (1 + 2 * margin) / gsd_m
    return nearest_shape(list(filter(is_tall, shapes)) or shapes, size_px)


def crop_tasks(raster: Raster, corners: np.ndarray, shape: Shape) -> list[np.ndarray]:
    """Groups of rows that lie together, and whose crops take little memory."""
    most = max(1, TASK_PX // (shape[0] * shape[1]))
    return [rows[start : start + most] for rows in batches(raster, corners) for start in range(0, len(rows), most)]


def covered_share(valid: np.ndarray, margin: float) -> np.ndarray:
    """How much of each module, its margin aside, has data."""
    rows, cols = (round(side * margin / (1 + 2 * margin)) for side in valid.shape[1:])
    return valid[:, rows : -rows or None, cols : -cols or None].mean(axis=(1, 2))


def _look(raster: Raster, model: Path | None, shape: Shape, corners: np.ndarray) -> tuple[np.ndarray, ...]:
    known = load_model(model)
    crops, valid = read_crops(raster, corners, shape, known.margin)
    return *known.predict(crops), covered_share(valid, known.margin)


def _visible(model: FaultModel, gsd_m: float) -> np.ndarray:
    # Reprojection changes a pixel's size by a hair, which must not change what is checked.
    return np.array([gsd_m <= 1.02 * model.max_gsd_m.get(name, 0) for name in model.classes])


def unchecked_classes(model: Path | None, gsd_m: float) -> str | None:
    """The classes that are too fine to see at this pixel size, separated by commas."""
    known = load_model(model)
    return ", ".join(np.array(known.classes)[~_visible(known, gsd_m)]) or None


def decide(
    model: FaultModel, gsd_m: float, probabilities: np.ndarray, novelty: np.ndarray, covered: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Class, confidence and note. A class that can't be seen at this pixel size is never given."""
    classes, visible = np.array(model.classes, dtype=object), _visible(model, gsd_m)
    chances = probabilities * visible
    best = chances.argmax(axis=1)
    names, confidence = classes[best], chances.max(axis=1).astype(float)
    unchecked = ", ".join(classes[~visible & (classes != NO_MODULE)])
    notes = np.full(len(names), f"Not checked at {100 * gsd_m:.2g} cm a pixel: {unchecked}." if unchecked else None)
    notes = notes.astype(object)
    likeliest = classes[probabilities.argmax(axis=1)]
    good = probabilities[:, classes == GOOD].sum(axis=1)
    unsure = ~visible[probabilities.argmax(axis=1)] | ((names != GOOD) & (good > MAX_GOOD_PROBABILITY))
    unknown = (novelty > 1) | (likeliest == NO_MODULE)
    notes[unsure] = "Possibly " + likeliest[unsure] + ", but the RGB picture is too unclear to say."
    notes[unknown] = UNKNOWN
    notes[covered < MIN_COVERED_SHARE] = NO_PIXELS
    empty = unsure | unknown | (covered < MIN_COVERED_SHARE)
    names[empty], confidence[empty] = None, np.nan
    return names, confidence.round(3), notes

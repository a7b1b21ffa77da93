"""How well found modules agree with true ones."""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np
import shapely

from .jobs import Summary
from .options import EvaluateOptions
from .work import Progress

MATCH_IOU = 0.5


@dataclass(frozen=True)
class Score:
    """`iou` is the mean over matches. A ratio of nothing to nothing is None."""

    matched: int
    false: int
    missed: int
    precision: float | None
    recall: float | None
    f1: float | None
    iou: float | None


def match(found: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of found and of true polygons that are the same module, one to one, and their IoU."""
    own, other = shapely.STRtree(truth).query(found)
    shared = shapely.area(shapely.intersection(found[own], truth[other]))
    iou = shared / np.maximum(shapely.area(found)[own] + shapely.area(truth)[other] - shared, np.finfo(float).tiny)
    pairs = np.argsort(-iou, kind="stable")[: np.count_nonzero(iou >= MATCH_IOU)]
    for rows in (own, other):
        pairs = pairs[np.sort(np.unique(rows[pairs], return_index=True)[1])]
    return own[pairs], other[pairs], iou[pairs]


def score(found: np.ndarray, truth: np.ndarray) -> Score:
    """Score two arrays of shapely polygons in one CRS."""
    iou = match(np.asarray(found, dtype=object), np.asarray(truth, dtype=object))[2]
    hits = len(iou)
    ratios = ((hits, len(found)), (hits, len(truth)), (2 * hits, len(found) + len(truth)), (iou.sum(), hits))
    precision, recall, f1, mean_iou = (float(part / whole) if whole else None for part, whole in ratios)
    return Score(hits, len(found) - hits, len(truth) - hits, precision, recall, f1, mean_iou)


def run_evaluate(options: EvaluateOptions, progress: Progress) -> Summary:
    from .vector import frame_of, read_polygons

    frame = frame_of(options.truth)
    found, truth = (read_polygons(path, frame, empty_ok=True).geometry for path in (options.found, options.truth))
    result = score(found.to_numpy(), truth.to_numpy())
    figures = {"Precision": result.precision, "Recall": result.recall, "F1": result.f1, "IoU": result.iou}
    lines = [
        f"{result.matched:,} modules match, {result.false:,} are false and {result.missed:,} were missed.",
        "  ".join(f"{name} {'none' if value is None else f'{value:.4f}'}" for name, value in figures.items()),
    ]
    return Summary(lines, {name: value for name, value in asdict(result).items() if value is not None})

"""A trained SVM as plain numbers, and its file."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from ...modelfile import header, read_header, unusable
from .descriptors import describe, split_name
from .views import SUMMARY_VIEWS, TEXTURE_VIEWS


def ramps(descriptors: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(N, D * K): how far each of D descriptors has come, from 0 to 1, between each two of its K + 1 knots.

    A linear SVM on these can prefer a middling size, and is not swayed by one extreme value.
    """
    widths = np.maximum(np.diff(knots), 1e-12)
    shares = (np.nan_to_num(descriptors)[..., None] - knots[:, :-1]) / widths
    return shares.clip(0, 1).reshape(len(descriptors), widths.size).astype(np.float32)


@dataclass(frozen=True)
class Svm:
    """Standardisation and Platt's calibration are folded into `weights` (D, K) and `bias`."""

    descriptors: list[str]
    knots: np.ndarray
    weights: np.ndarray
    bias: float

    def probability(self, values: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """That each outline, in pixels of `values`, is a module."""
        return expit(ramps(describe(values, corners, self.descriptors), self.knots) @ self.weights.ravel() + self.bias)


@dataclass(frozen=True)
class Svms:
    """One SVM for what segmentation finds, and one for the grid step's empty cells, which all have a module's shape."""

    segments: Svm
    cells: Svm

    def to_json(self, **facts: Any) -> str:
        return json.dumps(header("svm", **facts) | {name: _as_table(svm) for name, svm in vars(self).items()})


def _as_table(svm: Svm) -> dict[str, Any]:
    rows = zip(svm.descriptors, svm.knots.tolist(), svm.weights.tolist(), strict=True)
    return {"bias": svm.bias, "descriptors": {name: {"knots": at, "weights": weights} for name, at, weights in rows}}


def _from_table(table: dict[str, Any]) -> Svm:
    rows = table["descriptors"]
    if not {split_name(name)[0] for name in rows} <= {*TEXTURE_VIEWS, *SUMMARY_VIEWS}:
        raise LookupError("a descriptor of an unknown view")
    knots, weights = (np.array([row[key] for row in rows.values()], float) for key in ("knots", "weights"))
    return Svm(list(rows), knots, weights.reshape(len(rows), knots.shape[1] - 1), float(table["bias"]))


def read_svms(path: Path) -> Svms:
    if not path.is_file():
        raise unusable(path, "svm")
    return _read(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _read(path: Path, modified_ns: int) -> Svms:
    try:
        content = json.loads(path.read_bytes())
        read_header(content, path, "svm")
        return Svms(_from_table(content["segments"]), _from_table(content["cells"]))
    except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise unusable(path, "svm") from error

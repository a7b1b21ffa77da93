"""The likely cause of a pattern, from a small net that has seen real crops of single modules."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from ..geometry.modules import sides
from ..modelfile import SHIPPED, load_onnx
from ..raster.crops import filled, map_crops, read_crops
from ..raster.source import Raster
from ..work import Work
from .patterns import Patterns

MODEL = SHIPPED / "thermal.onnx"
CROP_SHAPE = (40, 24)
HEALTHY = "healthy"
BATCH = 64
CELL_M = 0.125
# The training crops are a camera's grey levels. A healthy one reads about this, and its highest spot this much more.
HEALTHY_GREY = 165.0
USUAL_SPOT_GREY = 5.0
# With temperatures, a grey level is kept to what a camera's gain makes it over a plant.
GREY_PER_K = (3.0, 10.0)
# Their faults peak about this much higher. A hotter one is scaled down: clipped, it would look larger than it is.
PEAK_GREY = 55.0
# They are enlarged from few pixels. This blur makes an orthomosaic's crop as smooth, by its second differences.
BLUR_PX = 1.0
# Below this probability the net is wrong about most of its own test crops.
MIN_PROBABILITY = 0.5
SPOT_CAUSES = ("cracking", "soiling", "vegetation", "shading")
# The net chooses among the causes that can give the pattern. The first says no more than the pattern does.
CAUSES = {
    "hot_spot": ("cell", "thin_film_spot", *SPOT_CAUSES),
    "multi_hot_spot": ("cell_multi", "thin_film_multi", *SPOT_CAUSES),
    "patchwork": ("cell_multi", "diode_multi", *SPOT_CAUSES),
    "substring": ("diode", "diode_multi", "shading", "vegetation"),
    "junction_box": ("diode",),
    "warm_module": ("offline",),
    "warm_string": ("offline",),
}


def cause_probabilities(grey: np.ndarray, model: Path = MODEL) -> pd.DataFrame:
    """A row per upright crop of 40×24 grey levels and a column per cause: the mean over its four mirror images."""
    session, facts = load_onnx(model, "thermal")
    shares = np.zeros((len(grey), len(facts["classes"])))
    for start in range(0, len(grey), BATCH):
        for axes in ((), (1,), (2,), (1, 2)):
            mirrored = np.flip(grey[start : start + BATCH], axes).astype(np.float32)
            shares[start : start + BATCH] += softmax(session.run(None, {"grey": mirrored})[0], axis=1) / 4
    return pd.DataFrame(shares, columns=facts["classes"])


def _close_up(raster: Raster, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each module's hottest pixel, its hottest cell, and its crop for the net."""
    width_m, length_m = np.linalg.norm(sides(corners), axis=2).max(axis=0)
    # At least one sample on every native pixel, so that no peak is flattened.
    scale = min(int(1.5 * max(length_m / CROP_SHAPE[0], width_m / CROP_SHAPE[1]) / raster.gsd_m) + 1, 8)
    height, width = (side * scale for side in CROP_SHAPE)
    crops = filled(*read_crops(raster, corners, (height, width), nearest=True))
    inside = crops[:, scale:-scale, scale:-scale]
    cell = [max(round(CELL_M * px / side_m), 1) for px, side_m in ((width, width_m), (height, length_m))]
    cells = np.array([cv2.blur(crop, cell).max() for crop in inside])
    small = np.array([cv2.resize(crop, CROP_SHAPE[::-1], interpolation=cv2.INTER_AREA) for crop in crops])
    return inside.max(axis=(1, 2)), cells, small


def look_closer(
    rasters: Sequence[Raster], block: np.ndarray, corners: np.ndarray, found: Patterns, work: Work
) -> pd.DataFrame:
    """A row per module. Those with a pattern have a `cause`, and uneven ones their `peak` and hottest `cell`."""
    close = pd.DataFrame({"peak": np.nan, "cell": np.nan, "cause": None}, range(len(corners)))
    for kind, causes in CAUSES.items():
        close.loc[found.kind == kind, "cause"] = causes[0]
    rows = np.flatnonzero(np.isin(found.kind, [kind for kind, causes in CAUSES.items() if causes != ("offline",)]))
    crops, heights = np.empty((len(rows), *CROP_SHAPE), np.float32), np.empty((2, len(rows)))
    for part, (peak, cell, crop) in map_crops("Looking closer", _close_up, rasters, block[rows], corners[rows], work):
        heights[:, part], crops[part] = (peak, cell), crop
    close.loc[rows, ["peak", "cell"]] = heights.T
    gaussian_filter(crops, (0, BLUR_PX, BLUR_PX), output=crops)
    gain = USUAL_SPOT_GREY / (found.usual_spot[rows] + 1e-9)
    gain = np.where(np.array([raster.celsius for raster in rasters])[block[rows]], gain.clip(*GREY_PER_K), gain)
    crops -= np.where(np.isnan(found.reference[rows]), crops.mean(axis=(1, 2)), found.reference[rows])[:, None, None]
    crops *= np.minimum(gain, PEAK_GREY / crops.max(axis=(1, 2), initial=1e-9))[:, None, None]
    crops += HEALTHY_GREY
    grey = crops.clip(0, 255, crops).round(out=crops).astype(np.uint8)
    if len(rows):
        batches = np.split(grey, range(BATCH, len(grey), BATCH))
        shares = pd.concat(work.map("Naming causes", cause_probabilities, batches)).set_axis(rows)
        for kind, alike in shares.groupby(found.kind[rows]):
            possible = alike[list(CAUSES[kind])]
            sure = possible[possible.max(axis=1) >= MIN_PROBABILITY]
            close.loc[sure.index, "cause"] = sure.idxmax(axis=1)
    return close

"""The likely cause of a pattern, from a small net that has seen real crops of single modules."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from ..modelfile import SHIPPED, load_onnx
from ..work import Work

MODEL = SHIPPED / "thermal.onnx"
CROP_SHAPE = (40, 24)
HEALTHY = "healthy"
BATCH = 64
# The training crops are a camera's grey levels. A healthy module reads about this, with about this much noise.
HEALTHY_GREY = 165.0
NOISE_GREY = 1.0
# Their faults peak about this much higher. A hotter one is scaled down: clipped, it would look larger than it is.
PEAK_GREY = 55.0
# They are enlarged from few pixels. This blur makes an orthomosaic's crop as smooth, by its second differences.
BLUR_PX = 1.0
# Below this probability the net is wrong about most of its own test crops.
MIN_PROBABILITY = 0.5
# The net chooses among the causes that can give the pattern. The first says no more than the pattern does.
# It also knows `vegetation` and `shading`, but guesses them from a spot's place. Those two decide what is done about
# a finding, so they are named only where the pattern net sees the cover itself.
CAUSES = {
    "hot_spot": ("cell", "thin_film_spot", "cracking", "soiling"),
    "multi_hot_spot": ("cell_multi", "thin_film_multi", "cracking", "soiling"),
    "patchwork": ("cell_multi", "diode_multi", "cracking", "soiling"),
    "substring": ("diode", "diode_multi"),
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


def as_camera_grey(crops: np.ndarray, healthy_level: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Bring (N, 40, 24) crops in the raster's unit to the grey levels that the net learnt from."""
    above = gaussian_filter(crops, (0, BLUR_PX, BLUR_PX)) - healthy_level[:, None, None]
    gain = np.minimum(NOISE_GREY / noise, PEAK_GREY / above.max(axis=(1, 2), initial=1e-9))
    grey = HEALTHY_GREY + gain[:, None, None] * above
    return grey.clip(0, 255).round().astype(np.uint8)


def name_causes(grey: np.ndarray, patterns: np.ndarray, work: Work) -> np.ndarray:
    """The cause of each crop's pattern: the net's choice where it is sure, and else the plainest."""
    causes = np.array([CAUSES[pattern][0] for pattern in patterns], object)
    if not len(grey):
        return causes
    batches = np.split(grey, range(BATCH, len(grey), BATCH))
    shares = pd.concat(work.map("Naming causes", cause_probabilities, batches), ignore_index=True)
    for pattern, alike in shares.groupby(patterns):
        possible = alike[list(CAUSES[pattern])]
        sure = possible[possible.max(axis=1) >= MIN_PROBABILITY]
        causes[sure.index] = sure.idxmax(axis=1)
    return causes

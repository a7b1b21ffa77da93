"""The default detector: a compact net that marks each module's centre and measures its sides."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit, logit

from ..geometry.modules import Modules, outlines, points_in
from ..modelfile import SHIPPED, load_onnx
from ..raster.tiles import Tile
from .base import Detections
from .net_input import STRIDE, net_input, shrink

PX_PER_M = 16
# Format 1 has no context among its inputs, and no TABLE among its channels.
NET_FORMAT = 2
# As far as the input, the net and decoding together look from a centre, so that no border changes an outline.
HALO_M = 9.0

# The net's channels. CENTRE peaks in the middle of a module. SURFACE is high on modules that can be told apart, and
# TABLE on all that looks like modules, even without seams. OFFSET leads to the module's centre.
# A module's sides have no natural order, so any one order jumps at some angle. There are two sets, which jump 45°
# apart, and UPRIGHT says which is far from its jump. Lengths are metres, with y down.
CENTRE, SURFACE, UPRIGHT = range(3)
OFFSET, UPRIGHT_SIDES, DIAGONAL_SIDES = slice(3, 5), slice(5, 9), slice(9, 13)
TABLE = 13
CHANNELS = 14

MIN_CENTRE = 0.3
MIN_CONFIDENCE = 0.5
MIN_SIDE_M = 0.3
_AROUND = np.indices((3, 3)).reshape(2, -1) - 1


def _surface_share(maps: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The mean of SURFACE over the middle of each outline, in pixels."""
    last = np.array(maps.shape[:0:-1]) - 1
    places = np.clip(points_in(corners, 3, 0.75) // STRIDE, 0, last).astype(int)
    return expit(maps[SURFACE, places[..., 1], places[..., 0]]).mean(axis=1)


def decode(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners in pixels, and confidences, from the net's output for one image."""
    centre = maps[CENTRE]
    peaks = (centre >= cv2.dilate(centre, None)) & (centre > logit(MIN_CENTRE))
    rows, cols = np.nonzero(peaks[1:-1, 1:-1])
    rows, cols = rows[:, None] + 1 + _AROUND[0], cols[:, None] + 1 + _AROUND[1]

    # The nine map pixels around a peak vote, each as strongly as it believes itself central.
    voters = maps[:, rows, cols].astype(float)
    centrality = expit(voters[CENTRE])
    voters[OFFSET] = voters[OFFSET] * PX_PER_M + (np.stack([cols, rows]) + 0.5) * STRIDE
    vote = ((voters * centrality**2).sum(axis=2) / (centrality**2).sum(axis=1)).T
    side_m = np.where(vote[:, [UPRIGHT]] > 0, vote[:, UPRIGHT_SIDES], vote[:, DIAGONAL_SIDES]).reshape(-1, 2, 2)
    corners = outlines(vote[:, OFFSET], side_m * PX_PER_M)

    confidence = np.sqrt(_surface_share(maps, corners) * centrality.max(axis=1, initial=0))
    thickness_m = np.abs(np.linalg.det(side_m)) / np.linalg.norm(side_m, axis=2).max(axis=1)
    kept = (confidence >= MIN_CONFIDENCE) & (thickness_m >= MIN_SIDE_M)
    return corners[kept], confidence[kept]


def _table_map(maps: np.ndarray, tile: Tile) -> Tile:
    seen = shrink(tile.valid.view(np.uint8)) > 0
    channel = TABLE if len(maps) > TABLE else SURFACE
    return Tile(expit(maps[channel]) * seen, seen, tile.px_per_m / STRIDE, tile.origin)


@dataclass(frozen=True)
class NetDetector:
    model: Path
    px_per_m: float = PX_PER_M
    halo_m: float = HALO_M
    judge: None = None

    def check(self) -> None:
        load_onnx(self.model, "net")

    def _maps(self, tile: Tile) -> np.ndarray:
        session, _ = load_onnx(self.model, "net")
        offered = net_input(tile.values, tile.valid).as_batch()
        return session.run(None, {wanted.name: offered[wanted.name] for wanted in session.get_inputs()})[0][0]

    def table_map(self, tile: Tile) -> Tile:
        """The probability that each place in the tile lies on a table."""
        return _table_map(self._maps(tile), tile)

    def detect(self, tile: Tile) -> Detections:
        maps = self._maps(tile)
        corners, confidence = decode(maps)
        return Detections(Modules.of(tile.to_metres(corners), confidence), _table_map(maps, tile))


def load(model: Path | None) -> NetDetector:
    return NetDetector(model or SHIPPED / "net.onnx")

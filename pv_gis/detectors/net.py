"""The default detector: a compact net that marks each module's centre and measures its sides."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ..geometry.modules import Modules, outlines, points_in
from ..modelfile import SHIPPED, load_onnx
from .base import Detections
from .net_input import STRIDE, net_input

if TYPE_CHECKING:
    from ..raster.tiles import Tile

PX_PER_M = 16
# Format 1 has no context among its inputs, and no TABLE among its channels.
NET_FORMAT = 2
# As far as contrast, the net and decoding together look from a centre, so that no border changes an outline.
HALO_M = 9.0
# The net's channels. A module's sides have no natural order, so any one order jumps at some angle. There are two
# sets, which jump 45° apart, and UPRIGHT says which is far from its jump. Lengths are metres, with y down.
CENTRE, SURFACE, UPRIGHT = range(3)
OFFSET, UPRIGHT_SIDES, DIAGONAL_SIDES = slice(3, 5), slice(5, 9), slice(9, 13)
TABLE = 13
CHANNELS = 14

MIN_CENTRE = 0.3
MIN_CONFIDENCE = 0.5
MIN_SIDE_M = 0.3
HINT_SURFACE = 0.5
_AROUND = np.indices((3, 3)).reshape(2, -1) - 1


def _probability(logit: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logit / 2)


def _sample(plane: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    cells = np.clip(pixels // STRIDE, 0, np.array(plane.shape[::-1]) - 1).astype(int)
    return plane[cells[..., 1], cells[..., 0]]


def _surface_share(maps: np.ndarray, corners: np.ndarray) -> np.ndarray:
    return _probability(_sample(maps[SURFACE], points_in(corners, 3, 0.75))).mean(axis=1)


def decode(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners in pixels, and confidences, from the net's output for one image."""
    centre = maps[CENTRE]
    peaks = (centre >= cv2.dilate(centre, None)) & (centre > np.log(MIN_CENTRE / (1 - MIN_CENTRE)))
    rows, cols = np.nonzero(peaks[1:-1, 1:-1])
    rows, cols = rows[:, None] + 1 + _AROUND[0], cols[:, None] + 1 + _AROUND[1]
    # The cells around a peak vote, each as strongly as it believes itself central.
    cells = maps[:, rows, cols].astype(float)
    centrality = _probability(cells[CENTRE])
    cells[OFFSET] = cells[OFFSET] * PX_PER_M + (np.stack([cols, rows]) + 0.5) * STRIDE
    vote = ((cells * centrality**2).sum(axis=2) / (centrality**2).sum(axis=1)).T
    side_m = np.where(vote[:, [UPRIGHT]] > 0, vote[:, UPRIGHT_SIDES], vote[:, DIAGONAL_SIDES]).reshape(-1, 2, 2)
    corners = outlines(vote[:, OFFSET], side_m * PX_PER_M)
    confidence = np.sqrt(_surface_share(maps, corners) * centrality.max(axis=1, initial=0))
    thickness_m = np.abs(np.linalg.det(side_m)) / np.linalg.norm(side_m, axis=2).max(axis=1)
    kept = (confidence >= MIN_CONFIDENCE) & (thickness_m >= MIN_SIDE_M)
    return corners[kept], confidence[kept]


def _unclaimed(maps: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Pixels, well inside what looks like modules, that no outline covers."""
    surface = (maps[SURFACE] > np.log(HINT_SURFACE / (1 - HINT_SURFACE))).astype(np.uint8)
    cells = np.clip(points_in(corners, 12, 1.05) // STRIDE, 0, np.array(surface.shape[::-1]) - 1).astype(int)
    surface[cells[..., 1], cells[..., 0]] = 0
    rows, cols = np.nonzero(cv2.erode(surface, np.ones((2, 2), np.uint8), borderValue=0))
    return np.column_stack([cols, rows]) * float(STRIDE)


@dataclass(frozen=True)
class NetDetector:
    model: Path
    px_per_m: float = PX_PER_M
    halo_m: float = HALO_M

    def check(self) -> None:
        load_onnx(self.model, "net")

    def _maps(self, tile: Tile) -> np.ndarray:
        session, _ = load_onnx(self.model, "net")
        offered = net_input(tile.values, tile.valid).as_batch()
        return session.run(None, {wanted.name: offered[wanted.name] for wanted in session.get_inputs()})[0][0]

    def detect(self, tile: Tile) -> Detections:
        maps = self._maps(tile)
        corners, confidence = decode(maps)
        return Detections(Modules.of(tile.to_metres(corners), confidence), tile.to_metres(_unclaimed(maps, corners)))

    def judge(self, tile: Tile, corners: np.ndarray) -> np.ndarray:
        return _surface_share(self._maps(tile), tile.to_pixels(corners))


def load(model: Path | None) -> NetDetector:
    return NetDetector(model or SHIPPED / "net.onnx")

"""Opening the user's rasters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from pyproj import CRS
from rasterio.enums import ColorInterp, MaskFlags

from .frame import Frame, apply
from .pixels import Pixels, open_dataset

Bounds = tuple[float, float, float, float]
"""West, south, east and north, in metres."""


@dataclass(frozen=True)
class Raster:
    """One file, placed in a `Frame`. Read it with `tiles.read_tile` or `crops.read_crops`."""

    path: Path
    frame: Frame
    pixels: Pixels
    transform: Affine  # from its pixels to its own CRS
    crs: CRS | None = None  # its own, if that is not the frame's
    celsius: bool = False  # otherwise values are intensities, higher where it is warmer
    notes: tuple[str, ...] = ()
    shift_m: tuple[float, float] = (0.0, 0.0)

    def to_metres(self, pixels: Any) -> np.ndarray:
        """(..., 2) native pixel coordinates (x, y), counted from the first pixel's outer corner, as metres."""
        return self.frame.from_crs(apply(self.transform, pixels), self.crs) + self.shift_m

    def to_pixels(self, xy: Any) -> np.ndarray:
        """The inverse of `to_metres`."""
        return apply(~self.transform, self.frame.to_crs(np.subtract(xy, self.shift_m), self.crs))

    @cached_property
    def outline(self) -> np.ndarray:
        """The four corners, in metres."""
        return self.to_metres(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * self.pixels.shape[::-1])

    @property
    def bounds(self) -> Bounds:
        return (*self.outline.min(axis=0).tolist(), *self.outline.max(axis=0).tolist())

    @property
    def pixel_m(self) -> np.ndarray:
        """A pixel's width and height on the ground."""
        return np.linalg.norm(self.outline[[1, 3]] - self.outline[0], axis=1) / self.pixels.shape[::-1]

    @property
    def gsd_m(self) -> float:
        """The side of a square as large as a pixel."""
        return round(float(np.sqrt(self.pixel_m.prod())), 7)

    def shifted(self, dx: float, dy: float) -> Raster:
        """The same raster with its content moved east and north by that many metres."""
        return replace(self, shift_m=(self.shift_m[0] + float(dx), self.shift_m[1] + float(dy)))


def _open(path: Path, frame: Frame | None, rgb: bool) -> Raster:
    with open_dataset(path) as data:
        frame = frame or Frame.at(data.crs.to_wkt(), *data.xy(data.height // 2, data.width // 2))
        crs = CRS(data.crs.to_wkt()).to_2d()
        alpha = data.count if data.colorinterp[-1] == ColorInterp.alpha else None
        masked = data.mask_flag_enums[0] == [MaskFlags.per_dataset]
        nodata = () if data.nodata is None or np.isnan(data.nodata) else (data.nodata,)
        bands = (1, 2, 3) if rgb else (1,)
        pixels = Pixels(path, data.shape, data.block_shapes[0], bands, alpha, masked, nodata)
        celsius = data.dtypes[0].startswith("float")
        return Raster(path, frame, pixels, data.transform, None if crs == frame.crs else crs, celsius)


def open_thermal(paths: Sequence[Path], unit: str | None = None, gsd: float | None = None) -> list[Raster]:
    """The thermal rasters, all in the frame of the first."""
    first = _open(Path(paths[0]), None, False)
    return [first, *(_open(Path(path), first.frame, False) for path in paths[1:])]


def open_rgb(paths: Sequence[Path], thermal: Sequence[Raster]) -> list[Raster]:
    """The RGB rasters, in the frame of the thermal ones."""
    return [_open(Path(path), thermal[0].frame, True) for path in paths]

"""Opening the user's rasters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import ProjError
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from ..errors import RasterError
from ..geometry.frame import Frame, apply
from .bands import rgb_pixels, thermal_pixels
from .pixels import Pixels, open_dataset, reading
from .placement import MAX_GSD_M, check_pixel_size, check_size, own_crs, picture_placement
from .sample import take_sample
from .storage import read_storage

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
    # (N, 4) left, top, right and bottom in pixels: outside these the file is blank. None if that isn't known.
    data_boxes: np.ndarray | None = field(default=None, compare=False, repr=False)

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

    def magnified(self, zoom: float) -> Raster:
        """The same raster in a frame in which every length, and every coordinate, is `zoom` times as large."""
        frame = replace(self.frame, matrix=tuple(zoom * term for term in self.frame.matrix))
        return replace(self, frame=frame, shift_m=(zoom * self.shift_m[0], zoom * self.shift_m[1]))

    def coarsened(self, px_per_m: float) -> Raster:
        """The file's coarsest overview that is still that fine, if it has one. Good for outlines, not for values."""
        with reading(self.path), open_dataset(self.pixels.path) as dataset:
            levels = sum(factor * self.pixel_m.max() * px_per_m <= 1.001 for factor in dataset.overviews(1))
        # An overview blurs an undeclared border, which then can't be told.
        if not levels or self.pixels.border or self.pixels.overview is not None:
            return self
        with reading(self.path), open_dataset(self.pixels.path, levels - 1) as overview:
            pixels = replace(self.pixels, shape=overview.shape, block=overview.block_shapes[0], overview=levels - 1)
        x, y = np.divide(self.pixels.shape, pixels.shape)[::-1].tolist()
        boxes = None if self.data_boxes is None else self.data_boxes / (x, y, x, y)
        return replace(self, pixels=pixels, transform=self.transform * Affine.scale(x, y), data_boxes=boxes)


@contextmanager
def _opened(path: Path) -> Iterator[DatasetReader]:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise RasterError(f"{path} {problem}. Give the path of the orthomosaic's file.")
    try:
        # By its full path, for threads and workers that start elsewhere.
        dataset = open_dataset(path.absolute())
    except RasterioError as error:
        raise RasterError(
            f"{path} can't be opened as a raster: it is another kind of file, cut short, or not yours to read. "
            "Give the orthomosaic as a GeoTIFF, and copy it again if it is one."
        ) from error
    with dataset, reading(path):
        check_size(dataset)
        yield dataset


def _placed(path: Path, dataset: DatasetReader, crs: CRS, transform: Affine, frame: Frame | None) -> Raster:
    """The raster where it lies, before anything is known of its values."""
    try:
        frame = frame or Frame.at(crs, *apply(transform, (dataset.width / 2, dataset.height / 2)))
        pixels = Pixels(path, dataset.shape, dataset.block_shapes[0], (1,))
        raster = Raster(path, frame, pixels, transform, None if crs == frame.crs else crs)
        if np.isfinite(raster.outline).all() and not transform.is_degenerate:
            return raster
    except (ValueError, ProjError):
        pass
    raise RasterError(
        f"{path} can't be placed: its coordinates don't fit its coordinate system ({crs.name}), or that can't be "
        "related to the first thermal raster's. Assign the coordinate system that it was exported in."
    )


def _open_thermal(path: Path, frame: Frame | None, unit: str | None, gsd_m: float | None) -> Raster:
    with _opened(path) as dataset:
        # First, since a file that is cut short may have lost its coordinate system too.
        storage = read_storage(dataset, path)
        crs = own_crs(dataset)
        if crs is None and frame is not None and dataset.transform.is_identity:
            raise RasterError(
                f"{path} has no coordinate system, so it can't be joined to another raster. "
                "Export it as a GeoTIFF, or inspect it alone with --gsd."
            )
        used_crs, transform = picture_placement(dataset, gsd_m) if crs is None else (crs, dataset.transform)
        raster = _placed(path, dataset, used_crs, transform, frame)
        check_pixel_size(path, raster.gsd_m, MAX_GSD_M)
        pixels, scale = thermal_pixels(dataset, storage.block, take_sample(dataset, storage), raster.gsd_m, unit)
    notes = [scale.note]
    if crs is None:
        notes.append("has no coordinate system: results lie on the picture, without latitude and longitude.")
    elif gsd_m is not None:
        notes.append(f"states its own pixel size, {raster.gsd_m * 100:.1f} cm, so --gsd was not used.")
    told = tuple(f"{path.name} {note}" for note in notes if note)
    return replace(raster, pixels=pixels, celsius=scale.celsius, notes=told, data_boxes=storage.boxes)


def open_thermal(paths: Sequence[Path], unit: str | None = None, gsd: float | None = None) -> list[Raster]:
    """The thermal rasters, all in the frame of the first. `unit` and `gsd` are the options of those names."""
    first = _open_thermal(Path(paths[0]), None, unit, gsd)
    return [first, *(_open_thermal(Path(path), first.frame, unit, gsd) for path in paths[1:])]


def _open_rgb(path: Path, frame: Frame | None, thermal: Sequence[Raster]) -> Raster:
    with _opened(path) as dataset:
        storage = read_storage(dataset, path)
        crs = own_crs(dataset)
        if crs is None:
            raise RasterError(
                f"{path} has no coordinate system, so it can't be laid over the thermal raster. "
                "Export it as a GeoTIFF, or leave out --rgb."
            )
        raster = _placed(path, dataset, crs, dataset.transform, frame)
        outline = shapely.polygons(raster.outline)
        if gap_m := min((outline.distance(shapely.polygons(other.outline)) for other in thermal), default=0):
            gap = f"{gap_m:.0f} m" if gap_m < 1000 else f"{gap_m / 1000:,.0f} km"
            raise RasterError(
                f"{path} does not overlap {thermal[0].path}: it lies {gap} away. Give the RGB orthomosaic of the "
                "same plant, check both coordinate systems, or leave out --rgb."
            )
        check_pixel_size(path, raster.gsd_m, np.inf)
        pixels = rgb_pixels(dataset, storage.block, take_sample(dataset, storage), raster.gsd_m)
    return replace(raster, pixels=pixels, data_boxes=storage.boxes)


def open_rgb(paths: Sequence[Path], thermal: Sequence[Raster]) -> list[Raster]:
    """The RGB rasters, in the frame of the thermal ones. Each must be in true colour and overlap one of them.

    Without thermal rasters, the frame is that of the first RGB one.
    """
    rasters = list(thermal)
    for path in paths:
        rasters.append(_open_rgb(Path(path), rasters[0].frame if rasters else None, thermal))
    return rasters[len(thermal) :]

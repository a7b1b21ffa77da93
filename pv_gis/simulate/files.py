"""A simulated plant as files, written by windows so that any size works."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from rasterio.transform import Affine
from rasterio.windows import Window

from ..errors import OutputError
from ..jobs import Summary
from ..options import SimulateOptions
from ..work import Progress, Work, start_work
from .canvas import View
from .plant import CRS, MARGIN_M, Plant, make_plant
from .rgb.render import render_rgb
from .thermal.render import SHADOW_REACH_M, render_thermal

Bounds = tuple[float, float, float, float]
WINDOW_PX = 1024
OVERLAP_PX = 32  # wider than any blur
RGB_SHIFT_M = (0.9, -0.6)  # the two rasters of a real survey never line up


def _thermal_bands(plant: Plant, view: View) -> np.ndarray:
    image = render_thermal(plant, view)
    if rounding_k := np.float32(plant.look.rounding_k):
        image = np.round(image / rounding_k) * rounding_k
    # A flight's footprint is no rectangle: this one has its corners cut off.
    west, south, east, north = plant.bounds
    x = view.west + (np.arange(view.shape[1]) + 0.5) * view.gsd_m
    y = view.north - (np.arange(view.shape[0]) + 0.5) * view.gsd_m
    image[np.minimum(x - west, east - x) < MARGIN_M - np.minimum(y - south, north - y)[:, None]] = np.nan
    return image[None]


def _rgb_bands(plant: Plant, view: View) -> np.ndarray:
    return render_rgb(plant, view).transpose(2, 0, 1)


def _render(bands: Callable[[Plant, View], np.ndarray], plant: Plant, whole: View, window: Window) -> np.ndarray:
    left, top = (window.col_off - OVERLAP_PX) * whole.gsd_m, (window.row_off - OVERLAP_PX) * whole.gsd_m
    shape = (window.height + 2 * OVERLAP_PX, window.width + 2 * OVERLAP_PX)
    view = View(whole.west + left, whole.north - top, whole.gsd_m, shape)
    near = plant[
        (np.abs(view.to_pixels(plant.corners[:, 0])) < max(shape) + 2 * SHADOW_REACH_M / view.gsd_m).all(axis=1)
    ]
    return bands(near, view)[:, OVERLAP_PX:-OVERLAP_PX, OVERLAP_PX:-OVERLAP_PX]


def _write(
    bands: Callable[[Plant, View], np.ndarray],
    plant: Plant,
    path: Path,
    gsd_m: float,
    bounds: Bounds | None,
    shift_m: tuple[float, float],
    work: Work | None,
    profile: dict[str, Any],
) -> Path:
    west, south, east, north = bounds or plant.bounds
    width, height = round((east - west) / gsd_m), round((north - south) / gsd_m)
    transform = Affine(gsd_m, 0, west + shift_m[0], 0, -gsd_m, north + shift_m[1])
    windows = rasterio.windows.subdivide(Window(0, 0, width, height), WINDOW_PX, WINDOW_PX)
    task = partial(_render, bands, plant, View(west, north, gsd_m, (height, width)))
    profile = {"tiled": True, "bigtiff": "if_safer", **profile}
    with rasterio.open(path, "w", "GTiff", width, height, crs=CRS, transform=transform, **profile) as raster:
        for window, pixels in zip(windows, (work or Work()).map(f"Drawing {path.name}", task, windows), strict=True):
            raster.write(pixels, window=window)
    return path


def write_thermal(
    plant: Plant,
    path: Path,
    gsd_m: float = 0.03,
    bounds: Bounds | None = None,
    shift_m: tuple[float, float] = (0, 0),
    work: Work | None = None,
    **creation_options: Any,
) -> Path:
    """Float °C. The raster shows the part of the plant in `bounds`, `shift_m` from where it truly is."""
    profile = {"count": 1, "dtype": "float32", "nodata": np.nan, "compress": "deflate", "zlevel": 3}
    _write(_thermal_bands, plant, Path(path), gsd_m, bounds, shift_m, work, profile | creation_options)
    with rasterio.open(path, "r+") as raster:
        raster.units = ("degC",)
    return Path(path)


def write_rgb(
    plant: Plant,
    path: Path,
    gsd_m: float = 0.025,
    bounds: Bounds | None = None,
    shift_m: tuple[float, float] = (0, 0),
    work: Work | None = None,
) -> Path:
    profile = {"count": 3, "dtype": "uint8", "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 88}
    return _write(_rgb_bands, plant, Path(path), gsd_m, bounds, shift_m, work, profile)


def truth(plant: Plant) -> gpd.GeoDataFrame:
    names = ("table", "tier", "col", "string", "inverter", "thermal_class", "delta_t_k", "fault_class")
    columns = {name: getattr(plant, name) for name in names}
    return gpd.GeoDataFrame(columns, geometry=shapely.polygons(plant.corners), crs=CRS)


def run_simulate(options: SimulateOptions, progress: Progress) -> Summary:
    folder = options.output
    thermal, rgb, labels = paths = [folder / name for name in ("thermal.tif", "rgb.tif", "truth.gpkg")]
    # These are the very names that a real survey's files have.
    if taken := [path for path in paths if path.exists()]:
        raise OutputError(f"{taken[0]} already exists. Choose another folder, or delete the file first.")
    plant = make_plant(options.modules, options.seed)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with start_work(progress) as work:
            write_thermal(plant, thermal, work=work)
            write_rgb(plant, rgb, shift_m=RGB_SHIFT_M, work=work)
        truth(plant).to_file(labels, layer="panels")
    except BaseException as error:
        for path in filter(Path.exists, paths):
            path.unlink()
        if isinstance(error, OSError):
            raise OutputError(f"{folder} can't be written: {error}. Choose another folder.") from error
        raise
    counts: dict[str, float] = {"modules": len(plant), "tables": len(np.unique(plant.table))}
    line = f"Simulated {counts['modules']:,} modules on {counts['tables']:,} tables."
    return Summary([line, f"Wrote thermal.tif, rgb.tif and truth.gpkg in {folder}"], counts)

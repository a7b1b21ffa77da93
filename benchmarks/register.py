"""Measure alignment end to end: RGB shifts, flight blocks, drawings and repeated surveys.

python benchmarks/register.py [rgb] [blocks] [strings] [surveys] [parts]
"""

from __future__ import annotations

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import rasterio.shutil
import shapely
from rasterio.enums import Resampling
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window
from yardstick import YARDSTICK

from pv_gis import detect_panels, inspect_plant
from pv_gis.errors import AlignmentError
from pv_gis.evaluate import match, score
from pv_gis.geopackage.access import read_layer
from pv_gis.simulate.files import truth, write_thermal
from pv_gis.simulate.plant import Plant, make_plant

THERMAL, RGB = YARDSTICK / "mosaic" / "thermal.tif", YARDSTICK / "mosaic" / "rgb.tif"
Shares = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of a raster."""


def cut(source: Path, path: Path, part: Shares, move: Affine, gain: float = 1) -> Path:
    """A part of a raster, moved on the map, with its mask as an alpha band."""
    with rasterio.open(source) as data:
        left, top, right, bottom = (np.array(part) * np.tile(data.shape[::-1], 2)).astype(int)
        window = Window(left, top, right - left, bottom - top)
        bands = data.read([1, 2, 3] if data.count > 2 else [1], window=window)
        bands = np.concatenate([(bands * gain).clip(0, 255).astype(np.uint8), [data.dataset_mask(window=window)]])
        place = (data.crs, move * data.window_transform(window))
    with rasterio.open(
        path, "w", "GTiff", window.width, window.height, len(bands), *place, "uint8", tiled=True, alpha="yes"
    ) as out:
        out.write(bands)
    return path


def moved(panels: gpd.GeoDataFrame, shift_m: tuple[float, float]) -> np.ndarray:
    return panels.translate(*shift_m).to_numpy()


def rgb(folder: Path) -> None:
    def run(raster: Path) -> tuple[pd.Series, np.ndarray]:
        output = folder / f"{raster.stem}.gpkg"
        panels = inspect_plant(THERMAL, raster, output)
        tables = read_layer(output, "tables").set_index("table_id").loc[panels["table_id"]]
        return panels["fault_class"].fillna(""), tables[["rgb_shift_x_m", "rgb_shift_y_m"]].to_numpy()

    classes, base_m = run(RGB)
    for crs, shift_m in (("EPSG:4326", (3.2, -3.8)), ("EPSG:3857", (-2.0, 4.5))):
        shifted = cut(RGB, folder / "shifted.tif", (0, 0, 1, 1), Affine.translation(*shift_m))
        with rasterio.open(shifted) as data, WarpedVRT(data, crs=crs, resampling=Resampling.bilinear) as warped:
            rasterio.shutil.copy(warped, path := folder / f"{crs[5:]}.tif", tiled=True)
        now, found_m = run(path)
        near = [(np.linalg.norm(found_m - shift_m - base, axis=1) < 0.15).mean() for base in (base_m, 0)]
        print(
            f"{crs}, moved {shift_m}: within 15 cm of the first shift plus the move {near[0]:.2%}, "
            f"of the move alone {near[1]:.2%}; same class {(now == classes).mean():.2%}"
        )


def blocks(folder: Path) -> None:
    whole = detect_panels(THERMAL)
    cuts: dict[str, list[Shares]] = {
        "across the rows, 15 m overlap": [(0, 0, 0.26, 1), (0.22, 0, 0.56, 1), (0.52, 0, 1, 1)],
        "across the rows, 6 m overlap": [(0, 0, 0.426, 1), (0.41, 0, 0.786, 1), (0.77, 0, 1, 1)],
        "along the rows, 10 m overlap": [(0, 0, 1, 0.35), (0, 0.25, 1, 0.6), (0, 0.5, 1, 1)],
    }
    faults = [((0, 0), 1), ((2, -0.5), 0.75), ((-1.3, 1.5), 1.15)]
    for name, parts in cuts.items():
        paths = [
            cut(THERMAL, folder / f"{len(name)}{index}{name[1]}.tif", part, Affine.translation(*shift_m), gain)
            for index, (part, (shift_m, gain)) in enumerate(zip(parts, faults, strict=True))
        ]
        joined = detect_panels(paths)
        own, other, _ = match(joined.geometry.to_numpy(), whole.geometry.to_numpy())
        same = joined["panel_id"].to_numpy()[own] == whole["panel_id"].to_numpy()[other]
        print(
            f"{name}: F1 {score(joined.geometry, whole.geometry).f1:.4f}, same id {same.mean():.2%}, "
            f"{joined['table_id'].nunique()} tables of {whole['table_id'].nunique()}"
        )


def strings(folder: Path) -> None:
    for seed, angles_deg, shift_m in ((1, (0,), (0, 4)), (2, (0, 30), (2.8, -2.8)), (3, (90,), (-4, 0))):
        plant = make_plant(2000, seed, angles_deg)
        true = truth(plant).assign(Layer=[f"INV{a}-S{b}" for a, b in zip(plant.inverter, plant.string, strict=True)])
        drawing = true.dissolve("Layer").convex_hull.translate(*shift_m).exterior.reset_index(name="geometry")
        drawing.to_file(path := folder / f"{seed}.dxf")
        panels = detect_panels(write_thermal(plant, folder / f"{seed}.tif", 0.06), strings=path)
        own, other, _ = match(panels.geometry.to_numpy(), true.geometry.to_numpy())
        right = panels["string_id"].to_numpy()[own] == true["Layer"].to_numpy()[other]
        print(f"tables at {angles_deg}°, drawing {shift_m} m off: {right.sum() / len(plant):.2%} named rightly")


def tilted(plant: Plant, width: float) -> Plant:
    """North-south trackers that look this share as wide."""
    corners = plant.corners.copy()
    axis = pd.Series(corners[..., 0].mean(axis=1)).groupby(plant.table).transform("mean").to_numpy()[:, None]
    corners[..., 0] = axis + (corners[..., 0] - axis) * width
    return replace(plant, corners=corners)


def surveys(folder: Path) -> None:
    """Each year a fifth of the faults is repaired, a fifth worsens, as many appear, and five modules are removed."""
    for seed, tiers in ((1, 1), (2, 2), (3, 3)):
        rng, plant = np.random.default_rng(seed), make_plant(2000, seed, (90,), tiers, fault_share=0)
        count, output = len(plant), folder / f"register{seed}.gpkg"
        west, south, east, north = plant.bounds
        flights = [
            (1.0, (west + 20, south, east, north), (0.0, 0.0)),
            (0.7, (west, south + 25, east, north), (3.0, -4.0)),
            (0.85, (west, south, east, north - 15), (-1.5, -3.0)),
        ]
        delta_k, gone = np.where(rng.random(count) < 0.03, 14.0, 0), np.zeros(count, bool)
        ids, open_k, tally = np.full(count, None), np.zeros(count), Counter[str]()
        for year, (width, bounds, shift_m) in enumerate(flights):
            if year:
                fate = rng.random(count)
                delta_k = np.select(
                    [fate < 0.2, fate < 0.4, fate > 0.99], [0, delta_k * 1.7, delta_k.clip(14)], delta_k
                )
                gone[rng.choice(np.flatnonzero(pd.notna(ids) & (open_k == 0)), 5)] = True
            now = replace(
                tilted(plant, width), delta_t_k=delta_k, thermal_class=np.where(delta_k, "hot_spot", "normal")
            )
            raster = write_thermal(now[~gone], folder / f"{seed}-{year}.tif", 0.04, bounds, shift_m)
            panels = inspect_plant(raster, output=output, irradiance=1000)
            present = panels[panels["presence"] == "present"]
            own, other, _ = match(present.geometry.to_numpy(), moved(truth(now), shift_m))
            found = np.full(count, None)
            found[other] = present["panel_id"].to_numpy()[own]
            again = pd.notna(found) & pd.notna(ids)
            tally.update({"ids": again.sum(), "kept": (found == ids)[again].sum()})
            ids = np.where(pd.isna(ids), found, ids)

            # A gap counts as a fault of 1 K. Modules on the raster's edge may rightly be seen or not.
            true_k, outlines = np.where(gone, 1, delta_k), truth(now).geometry
            inside = outlines.within(shapely.box(*bounds).buffer(-1.1)).to_numpy()
            outside = outlines.disjoint(shapely.box(*bounds)).to_numpy()
            expected = np.select(
                [outside & (open_k > 0), outside | (true_k + open_k == 0), true_k == 0, open_k == 0, true_k > open_k],
                ["not_observed", "", "resolved", "new", "worse"],
                "persisting",
            )
            findings = read_layer(output, "findings").dropna(subset="panel_id").set_index("panel_id")
            states = findings["history"].reindex(ids).fillna("").to_numpy()
            judged = (inside | outside) & ((expected != "") | (states != ""))
            tally.update({"states": judged.sum(), "right": (states == expected)[judged].sum()})
            tally.update(f"{a} for {b}" for a, b in zip(states[judged], expected[judged], strict=True) if a != b)
            open_k = np.where(inside | np.isin(states, ["new", "worse", "persisting", "resolved"]), true_k, open_k)
        print(f"{tiers}-tier trackers: {', '.join(f'{name} {number}' for name, number in tally.items())}")


def parts(folder: Path) -> None:
    whole = inspect_plant(THERMAL, output=(first := folder / "whole.gpkg"))
    crops: dict[str, Shares] = {
        "west half": (0, 0, 0.5, 1),
        "north half": (0, 0, 1, 0.5),
        "a corner": (0.7, 0.1, 1, 0.45),
        "around one aisle": (0.25, 0.2, 0.45, 0.5),
        "a strip with no table's end": (0.4, 0, 0.6, 1),
        "inside one field": (0.1, 0.2, 0.28, 0.5),
    }
    for name, part in crops.items():
        raster = cut(THERMAL, folder / f"{name}.tif", part, Affine.translation(3.3, -3.7))
        try:
            panels = inspect_plant(raster, output=(output := folder / f"{name}.gpkg"), previous=first)
        except AlignmentError as error:
            print(f"{name}: {error}")
            continue
        present = panels[panels["presence"] == "present"]
        own, other, _ = match(present.geometry.to_numpy(), moved(whole, (3.3, -3.7)))
        kept = present["panel_id"].to_numpy()[own] == whole["panel_id"].to_numpy()[other]
        states = read_layer(output, "findings").value_counts(["history", "source"]).to_dict()
        print(f"{name}: {kept.sum()} of {len(kept)} ids kept; {states}")


def main() -> None:
    measures = {measure.__name__: measure for measure in (rgb, blocks, strings, surveys, parts)}
    for name in sys.argv[1:] or measures:
        with TemporaryDirectory() as folder:
            measures[name](Path(folder))


if __name__ == "__main__":
    main()

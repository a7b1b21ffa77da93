"""Score whole tables and unmapped areas, on the yardstick's mosaic as it is and spoilt in several ways.

    python benchmarks/whole_plant.py [CASE ...] [--method M] [--overlays FOLDER] [--keep FOLDER]

A table is whole and apart if all its labelled modules are found, in one table that has no other labelled module.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import rasterio
import shapely
from yardstick import YARDSTICK, Case, draw_overlay, load_cases

from pv_gis.evaluate import match
from pv_gis.layout.address import address
from pv_gis.layout.find import Found, find_modules
from pv_gis.raster.source import open_thermal
from pv_gis.work import Work

Spoiler = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes the grey levels and the mask of the tables, both float32, and gives new grey levels."""


def _mean_on_tables(grey: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """Each table's level, averaged so far along it that no ripple of the seams is left."""
    total, weight = grey * tables, tables
    for _ in range(3):
        total, weight = (cv2.blur(layer, (151, 41)) for layer in (total, weight))
    return total / np.maximum(weight, 1e-6)


def _eastern_third(grey: np.ndarray) -> np.ndarray:
    return np.clip((np.linspace(0, 1, grey.shape[1], dtype=np.float32) - 0.58) / 0.06, 0, 1)


def clipped(grey: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """A gain that rises eastward, until only the deepest seams and the darkest ground stay below white."""
    return grey * (1.2 + 1.6 * _eastern_third(grey))


def washed_out(grey: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """All ground but the shadows is white, and the eastern tables keep a grey level or two of their seams."""
    seam_share = 0.4 - 0.385 * _eastern_third(grey)
    on_tables = 200 + 35 * _eastern_third(grey) + seam_share * (grey - _mean_on_tables(grey, tables))
    ground = np.minimum(7 * cv2.GaussianBlur(grey, (0, 0), 2), 255)
    share = cv2.GaussianBlur(tables, (0, 0), 1)
    return share * on_tables + (1 - share) * ground


def painted_out(grey: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """No table has any seam."""
    return np.where(tables > 0, _mean_on_tables(grey, tables), grey)


def painted_with_noise(grey: np.ndarray, tables: np.ndarray) -> np.ndarray:
    return painted_out(grey, tables) + tables * np.random.default_rng(0).normal(0, 2, grey.shape)


CASES: dict[str, Spoiler] = {"untouched": lambda grey, _: grey} | {
    spoiler.__name__: spoiler for spoiler in (clipped, washed_out, painted_out, painted_with_noise)
}


def spoilt(case: Case, spoiler: Spoiler, path: Path) -> Case:
    """The mosaic, changed and written to `path`. The tables that it cuts off, which have no labels, change too."""
    with rasterio.open(YARDSTICK / "mosaic/thermal.tif") as source:
        grey, valid, crs = source.read(1).astype(np.float32), source.dataset_mask(), source.crs
    labelled, ignored = np.zeros((2, *grey.shape), np.uint8)
    for module in case.labels["modules"]:
        cv2.fillConvexPoly(labelled, np.rint(np.subtract(module["quad"], 0.5)).astype(np.int32), 1)
    for area in case.labels["ignore"]:
        cv2.fillPoly(ignored, [np.array(area, np.int32)], 1)
    cut_off = ignored & (grey > np.percentile(grey[labelled > 0], 20))
    tables = cv2.morphologyEx(labelled | cut_off, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
    levels = np.rint(spoiler(grey, tables.astype(np.float32))).clip(0, 255).astype(np.uint8)
    with rasterio.open(path, "w", "GTiff", *grey.shape[::-1], 1, crs, case.to_crs, "uint8", tiled=True) as out:
        out.write(levels, 1)
        out.write_mask(valid)
    return replace(case, raster=open_thermal([path])[0])


def describe(case: Case, found: Found) -> str:
    modules, truth = address(found.modules), shapely.polygons(case.truth)
    true_table = np.array([module["table"] for module in case.labels["modules"]])
    own, true, _ = match(shapely.polygons(modules.corners), truth)
    given_table = np.zeros(len(truth), int)
    given_table[true] = modules.table[own]
    first_rows = np.unique(true_table, return_index=True)[1]
    whole = sum(
        bool(given_table[row]) and np.array_equal(given_table == given_table[row], true_table == true_table[row])
        for row in first_rows
    )
    full = sum(
        (len(table), table.tier.max(), table.col.max()) == (162, 3, 54)
        for table in (modules[modules.table == number] for number in np.unique(modules.table))
    )
    tally, unmapped = case.tally(modules.corners), shapely.union_all(found.unmapped)
    on_modules = shapely.area(shapely.intersection(truth, unmapped)).sum() / shapely.area(truth).sum()
    return (
        f"whole and apart {whole}/{len(first_rows)}, of 3 × 54 {full}, false {tally.false}, missed {tally.missed}, "
        f"unmapped {on_modules:.1%} of the modules and {unmapped.area / found.footprint.area:.2%} of the ground"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--method", default="net", choices=("net", "classical", "maskrcnn"))
    parser.add_argument("--model", type=Path)
    parser.add_argument("--overlays", type=Path, help="a folder for a picture of each case")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the spoilt rasters")
    args = parser.parse_args()

    detector = import_module(f"pv_gis.detectors.{args.method}").load(args.model)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for mosaic in load_cases(["mosaic"]):
            for name in args.cases or CASES:
                case = spoilt(mosaic, CASES[name], Path(args.keep or scratch, f"{name}.tif"))
                found = find_modules(case.raster, detector, Work())
                print(f"{name:19}", describe(case, found))
                if args.overlays:
                    draw_overlay(case, found, args.overlays / f"{name}.png")


if __name__ == "__main__":
    main()

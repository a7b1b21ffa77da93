"""The figures of docs/thermal.md and docs/report.md.

python benchmarks/thermal.py real|stability|crops|report
"""

from __future__ import annotations

import argparse
import shutil
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import geopandas as gpd
import numpy as np
import rasterio
from rasterio.transform import Affine

from pv_gis import inspect_plant
from pv_gis.geopackage.access import read_layer
from pv_gis.geopackage.transaction import connect
from pv_gis.report import write_report
from pv_gis.thermal.cause import cause_probabilities


def real(folder: Path) -> None:
    """As score.py counts them, in one process."""
    from yardstick import by_site, load_cases, score

    tallies = []
    for case in load_cases(("sites", "hard", "mosaic")):
        panels = inspect_plant(case.raster.path)
        shapes = panels.geometry.affine_transform((~case.to_crs).to_shapely()).to_numpy()
        classes = [name if isinstance(name, str) else None for name in panels["thermal_class"]]
        tallies.append((case.site, score.compare(shapes, case.labels, classes)))
    sites = by_site(tallies)
    elsewhere = sum((tally for site, tally in sites.items() if site != "hillside"), score.Tally())
    for site, tally in (sites | {"all": elsewhere + sites["hillside"], "but hillside": elsewhere}).items():
        found, flagged = (f"{sum(part)}/{len(part)}" for part in (tally.faulty, tally.healthy))
        print(f"{site:14} found {found}, named {sum(tally.named)}, healthy flagged {flagged}")


def _variants(grey: np.ndarray) -> dict[str, tuple[np.ndarray, Affine]]:
    """The same picture saved in other ways, each with the transform from its pixels to the original's."""
    height, width = grey.shape
    half_a_pixel = np.array([[1, 0, 0.5], [0, 1, 0.5]])
    return {
        "original": (grey, Affine.identity()),
        "mirrored": (grey[:, ::-1], Affine(-1, 0, width, 0, 1, 0)),
        "turned by 90°": (np.rot90(grey), Affine(0, -1, width, 1, 0, 0)),
        "shifted by half a pixel": (
            cv2.warpAffine(grey, half_a_pixel, (width, height)),
            Affine.translation(-0.5, -0.5),
        ),
        "gain of 0.6": (np.rint(0.6 * grey + 30).astype(np.uint8), Affine.identity()),
        "palette": (cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO)[..., ::-1], Affine.identity()),
    }


def stability(folder: Path) -> None:
    """How the real mosaic's findings change. One has changed if none of the other picture's overlaps it."""
    from yardstick import YARDSTICK

    with rasterio.open(YARDSTICK / "mosaic" / "thermal.tif") as source:
        grey, valid, place, crs = source.read(1), source.dataset_mask(), source.transform, source.crs
    results: dict[str, tuple[gpd.GeoSeries, float]] = {}
    for name, (pixels, to_original) in _variants(grey).items():
        path, bands = folder / f"{len(results)}.tif", np.atleast_3d(pixels).transpose(2, 0, 1)
        size = pixels.shape[1::-1]
        with rasterio.open(path, "w", "GTiff", *size, len(bands), crs, place, "uint8", tiled=True) as copy:
            copy.write(bands)
            from_original = np.reshape((~to_original)[:6], (2, 3))
            copy.write_mask(cv2.warpAffine(valid, from_original, size) == 255)
        inspect_plant(path, output=path.with_suffix(".gpkg"))
        findings = gpd.read_file(path.with_suffix(".gpkg"), layer="findings")
        shapes = findings.affine_transform((place * to_original * ~place).to_shapely()).buffer(-0.25)
        results[name] = shapes, findings.loc[~findings["maybe_seam"].astype(bool), "loss_modules"].sum()

    original, original_loss = results.pop("original")
    print(f"original: {len(original)} findings, {original_loss:.1f} modules' worth lost")
    for name, (shapes, loss) in results.items():
        kept, matched = (len(set(rows)) for rows in shapes.sindex.query(original, predicate="intersects"))
        gone, new = len(original) - kept, len(shapes) - matched
        changes = f"{gone} gone and {new} new ({(gone + new) / len(original):.1%})"
        print(f"{name}: {len(shapes)} findings, {changes}, loss {loss / original_loss - 1:+.1%}")


def crops(folder: Path) -> None:
    from sklearn.metrics import classification_report
    from yardstick import YARDSTICK

    from pv_gis.training.thermal import read_training_crops, scores

    images, causes, split = read_training_crops(YARDSTICK.parent / "training" / "infrared_solar_modules.npz")
    named = cause_probabilities(images[split == "test"]).idxmax(axis=1).to_numpy()
    print(classification_report(causes[split == "test"], named), scores(causes[split == "test"], named))


def report(folder: Path) -> None:
    """A report of 5,000 findings: the sample's, over and over."""
    sample, plant, page = Path(__file__).parents[1] / "sample_data", folder / "plant.gpkg", folder / "report.html"
    inspect_plant(sample / "thermal.tif", sample / "rgb.tif", plant, module_watts=450)
    findings = read_layer(plant, "findings")
    with connect(plant, 1) as db:
        for name in [row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")]:
            db.execute(f'DROP TRIGGER "{name}"')
        columns = ", ".join(f'"{name}"' for name in findings.columns.drop("geometry"))
        while absent := 5000 - db.execute("SELECT count(*) FROM findings").fetchone()[0]:
            db.execute(f"INSERT INTO findings (geom, {columns}) SELECT geom, {columns} FROM findings LIMIT {absent}")
        # Bytes after a JPEG's end make each picture one of its own, which the browser can't take from its cache.
        for name in ("thermal_picture", "rgb_picture"):
            db.execute(f"UPDATE findings SET {name} = CAST({name} || fid AS BLOB)")
    start = time.process_time()
    write_report(plant, page)
    print(f"Written in {time.process_time() - start:.1f} CPU-s, {page.stat().st_size / 1e6:.0f} MB")
    browser = [shutil.which("chromium") or "chrome", "--headless", "--no-sandbox", "--disable-background-networking"]
    start = time.perf_counter()
    subprocess.run(
        [*browser, f"--user-data-dir={folder}", f"--screenshot={folder / 'a.png'}", page],
        capture_output=True,
        check=True,
    )
    print(f"Chromium started, loaded and drew it in {time.perf_counter() - start:.1f} s")


def main() -> None:
    measures = {measure.__name__: measure for measure in (real, stability, crops, report)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    measure = measures[parser.parse_args().measure]
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        measure(Path(folder))


if __name__ == "__main__":
    main()

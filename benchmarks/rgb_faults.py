"""The RGB classifier's figures on real pictures.

python benchmarks/rgb_faults.py photos [--model M]                      a model on the classes it shares with them
python benchmarks/rgb_faults.py training [--preset P] [--backbone B]    `pv-gis train faults`, five-fold by scene
python benchmarks/rgb_faults.py mosaic [--model M]                      the real plant: as it is, painted and moved
"""

from __future__ import annotations

import argparse
import os
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT

from pv_gis.alignment.rgb_shifts import RgbShifts, rgb_shifts
from pv_gis.detectors import net
from pv_gis.layout.address import address
from pv_gis.layout.find import find_modules
from pv_gis.options import ClassifyOptions, TrainFaultsOptions
from pv_gis.raster.source import open_rgb, open_thermal
from pv_gis.visual.classify import classify_modules
from pv_gis.visual.model import GOOD, load_model
from pv_gis.visual.photos import run_classify
from pv_gis.work import Work, silent

YARDSTICK = Path(os.environ.get("PV_GIS_DATA", Path(__file__).parents[2] / "shared")) / "yardstick"
PHOTOS = YARDSTICK / "fault_photos"
PAINTED_PER_KIND = 100
# Colour, and the range of the patch's half-axes as shares of the module's sides. None of it is the simulator's.
PAINTS = {
    "browned all over": ((125, 85, 40), (2.0, 2.0)),
    "brown patch": ((140, 100, 50), (0.15, 0.45)),
    "milky patch": ((225, 228, 225), (0.12, 0.35)),
}


def photos(model: Path | None, scratch: Path) -> None:
    run_classify(ClassifyOptions(PHOTOS, scratch / "classes.csv", model), silent)
    table = pd.read_csv(PHOTOS / "photos.csv").merge(pd.read_csv(scratch / "classes.csv"))
    table["truth"] = table["detail"].fillna(table["class"])
    table = table[table.truth.isin(load_model(model).classes)]
    right = table.truth == table.fault_class
    recall = right.groupby(table.truth).mean()
    print(pd.crosstab(table.truth, table.fault_class).assign(recall=recall).round(2).to_string())
    print(f"accuracy {right.mean():.3f} on {len(table)} photos, mean recall {recall.mean():.3f}")


def training(preset: str, backbone: str | None, scratch: Path) -> None:
    """The whole training, its choice of stack included, sees four folds and is scored on the fifth."""
    from pv_gis.training.faults import job, stacks
    from pv_gis.training.faults.backbones import load_backbone

    warnings.simplefilter("ignore")
    recipe = stacks.Recipe(paper=preset == "paper")
    examples = job.read_examples(TrainFaultsOptions(scratch / "model.onnx", (PHOTOS,), preset), silent)
    source = backbone or job.default_backbone(examples, recipe.paper)
    rows = job.feature_rows(examples, load_backbone(source, examples.shape, not recipe.paper), recipe, silent)
    scenes = pd.read_csv(PHOTOS / "photos.csv").sort_values("file").scene.to_numpy()[rows.original.cumsum() - 1]
    right: list[bool] = []
    for train, test in stacks.Rows(rows.features, rows.labels, scenes, rows.original).splits(stacks.FOLDS, 0):
        stack = stacks.PAPER_STACK if recipe.paper else job.choose_stack(recipe, rows[train], silent)[0]
        unseen = rows[test[rows.original[test]]]
        hits = stacks.fit_stack(stack, recipe, rows[train]).predict(unseen.features) == unseen.labels
        print(f"{hits.mean():.3f}  {stack}", flush=True)
        right.extend(hits)
    print(f"accuracy {np.mean(right):.3f} on {len(right)} photos, with {source}")


def paint(picture: np.ndarray, quad_px: np.ndarray, kind: str, rng: np.random.Generator) -> None:
    """Blend a soft ellipse, 35 to 70 % opaque, into one module."""
    colour, reach = PAINTS[kind]
    face = np.zeros((100, 100), np.float32)
    half_axes = (100 * rng.uniform(*reach, 2)).astype(int).tolist()
    cv2.ellipse(face, rng.integers(25, 75, 2).tolist(), half_axes, 0, 0, 360, rng.uniform(0.35, 0.7), -1)
    (left, top), (right, bottom) = quad_px.min(axis=0).astype(int), quad_px.max(axis=0).astype(int) + 1
    square = np.array([[0, 0], [99, 0], [99, 99], [0, 99]], np.float32)
    matrix = cv2.getPerspectiveTransform(square, (quad_px - (left, top) - 0.5).astype(np.float32))
    opacity = cv2.warpPerspective(cv2.GaussianBlur(face, (0, 0), 3), matrix, (right - left, bottom - top))[..., None]
    picture[top:bottom, left:right] = picture[top:bottom, left:right] * (1 - opacity) + opacity * colour


def mosaic(model: Path | None, scratch: Path) -> None:
    thermal, original = open_thermal([YARDSTICK / "mosaic/thermal.tif"]), YARDSTICK / "mosaic/rgb.tif"
    found = find_modules(thermal[0], net.load(None), Work())
    modules = address(found.modules)

    def classes(path: Path) -> tuple[pd.Series, RgbShifts]:
        rgb = open_rgb([path], thermal)
        shifts, start = rgb_shifts(rgb, modules, found.footprint, Work()), time.process_time()
        names = classify_modules(rgb, modules, shifts, model, Work()).fault_class
        print(f"{path.name}: {1000 * (time.process_time() - start) / len(modules):.2f} CPU-ms a module")
        return names.fillna(""), shifts

    names, shifts = classes(original)
    print(
        f"  of {len(names)}, {(names != '').mean():.2%} get a class and {(~names.isin(['', GOOD])).mean():.2%} a fault"
    )

    rng, (raster,) = np.random.default_rng(0), open_rgb([original], thermal)
    chosen = rng.choice(np.flatnonzero(shifts.raster == 0), (len(PAINTS), PAINTED_PER_KIND), replace=False)
    with rasterio.open(original) as source:
        picture, profile = np.moveaxis(source.read(), 0, 2).copy(), source.profile
    for kind, rows in zip(PAINTS, chosen, strict=True):
        for quad_px in raster.to_pixels(modules.corners[rows] + shifts.shift_m[rows, None]):
            paint(picture, quad_px, kind, rng)
    with rasterio.open(scratch / "painted.tif", "w", **profile, jpeg_quality=90) as target:
        target.write(np.moveaxis(picture, 2, 0))
    painted, _ = classes(scratch / "painted.tif")
    faulty = ~painted.isin(["", GOOD])
    for kind, rows in zip(PAINTS, chosen, strict=True):
        print(f"  {kind}: {faulty[rows].mean():.0%} faulty", painted[rows].value_counts().to_dict())
    print(f"  not painted: {faulty.drop(chosen.ravel()).mean():.2%} faulty")

    moved = {"src_transform": Affine.translation(3.9, -3.1) * profile["transform"]}
    with rasterio.open(original) as source, WarpedVRT(source, crs="EPSG:3857", resampling=1, **moved) as warped:
        place = {"crs": warped.crs, "transform": warped.transform, "width": warped.width, "height": warped.height}
        with rasterio.open(scratch / "moved.tif", "w", **profile | place) as target:
            target.write(warped.read())
    print(f"  {(classes(scratch / 'moved.tif')[0] == names).mean():.2%} keep their class, 5 m off and in Web Mercator")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=("photos", "training", "mosaic"))
    parser.add_argument("--model", type=Path)
    parser.add_argument("--preset", choices=("default", "paper"), default="default")
    parser.add_argument("--backbone")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if given.measure == "training":
            training(given.preset, given.backbone, Path(scratch))
        else:
            (photos if given.measure == "photos" else mosaic)(given.model, Path(scratch))


if __name__ == "__main__":
    main()

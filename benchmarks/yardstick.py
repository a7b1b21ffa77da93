"""Score a detector on the labelled real images in one process, as they are or turned, mirrored and coarsened.

    python benchmarks/yardstick.py [FOLDER ...] [--method M] [--turn DEG] [--mirror] [--scale S] [--gsd M]

Matching is done by the `compare` of the yardstick's own score.py, in the pixels of the original image.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import rasterio
import shapely
from rasterio.errors import NotGeoreferencedWarning
from rasterio.transform import Affine, from_origin

from pv_gis.geometry.frame import apply
from pv_gis.layout.find import Found, find_modules
from pv_gis.raster.source import Raster, open_thermal
from pv_gis.raster.tiles import patch_around, read_tile
from pv_gis.work import Work

YARDSTICK = Path(os.environ.get("PV_GIS_DATA", Path(__file__).parents[2] / "shared")) / "yardstick"
if not (YARDSTICK / "score.py").is_file():
    sys.exit(f"There is no yardstick in {YARDSTICK.parent}. Set PV_GIS_DATA.")
sys.path.append(str(YARDSTICK))
score: Any = import_module("score")

OVERLAY_PX_PER_M = 32
LABEL_BGR, UNMAPPED_BGR = (0, 0, 255), (255, 128, 0)
ORIGIN_BGR = ((0, 255, 0), (0, 255, 255))  # detected, inferred


@dataclass(frozen=True)
class Case:
    """One labelled image. `to_crs` leads from the labels' pixels to the raster's CRS."""

    site: str
    name: str
    raster: Raster
    labels: dict[str, Any]
    to_crs: Affine

    @property
    def truth(self) -> np.ndarray:
        """The labelled modules' corners, in metres."""
        quads = np.array([module["quad"] for module in self.labels["modules"]]).reshape(-1, 4, 2)
        return self.raster.frame.from_crs(apply(self.to_crs, quads))

    def polygons(self, corners: np.ndarray) -> np.ndarray:
        """Outlines in metres as polygons in the labels' pixels."""
        return shapely.polygons(apply(~self.to_crs, self.raster.frame.to_crs(corners)))

    def tally(self, corners: np.ndarray) -> Any:
        """score.py's `Tally` of outlines in metres."""
        return score.compare(self.polygons(corners), self.labels)


@dataclass(frozen=True)
class Change:
    """What is done to every image. Those finer than `gsd_m` are coarsened, and `scale` misstates the pixel size."""

    turn_deg: float = 0
    mirror: bool = False
    gsd_m: float = 0
    scale: float = 1


UNCHANGED = Change()


def _resample(image: Path, copy: Path, gsd_m: float, change: Change) -> Affine:
    """Write a north-up copy with the change made. Returns the transform from the original's pixels."""
    with rasterio.open(image) as source:
        bands = [index for index, colour in enumerate(source.colorinterp, 1) if colour.name != "alpha"]
        pixels, valid = source.read(bands), source.dataset_mask()
        colours = [source.colorinterp[index - 1] for index in bands]
    height, width = valid.shape
    turn = Affine.rotation(change.turn_deg) * Affine.scale(-1 if change.mirror else 1, 1)
    reach = apply(turn, np.array([[0, 0], [width, 0], [width, height], [0, height]]))
    turn = Affine.translation(*-reach.min(axis=0)) * turn
    size = np.ceil(np.ptp(reach, axis=0).round(6)).astype(int).tolist()
    centred = np.reshape((Affine.translation(-0.5, -0.5) * turn * Affine.translation(0.5, 0.5))[:6], (2, 3))
    new_gsd_m = max(gsd_m, change.gsd_m)
    scale = gsd_m / new_gsd_m

    def moved(band: np.ndarray, interpolation: int, border: int) -> np.ndarray:
        turned = cv2.warpAffine(band, centred, size, flags=interpolation, borderMode=border)
        return cv2.resize(turned, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

    valid = moved(valid, cv2.INTER_LINEAR, cv2.BORDER_CONSTANT) == 255
    pixels = np.stack([moved(band, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE) for band in pixels]) * valid
    transform = from_origin(500_000, 4_500_000, new_gsd_m * change.scale, new_gsd_m * change.scale)
    with rasterio.open(
        copy, "w", "GTiff", *valid.shape[::-1], len(bands), "EPSG:32633", transform, pixels.dtype
    ) as out:
        out.colorinterp = colours
        out.write(pixels)
        out.write_mask(valid)
    return transform * Affine.scale(scale) * turn


def load_cases(folders: Sequence[str] = ("sites",), change: Change = UNCHANGED) -> Iterator[Case]:
    """The cases below these folders of the yardstick.

    The rasters are scratch files, which last until the iterator ends.
    """
    paths = sorted(path for folder in folders for path in (YARDSTICK / folder).rglob("*.labels.json"))
    warnings.simplefilter("ignore", NotGeoreferencedWarning)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for index, path in enumerate(paths):
            labels = json.loads(path.read_text(encoding="utf-8"))
            original, folder = path.parent / labels["image"], Path(scratch, str(index))
            folder.mkdir()
            if change != UNCHANGED:
                image = folder / "input.tif"
                to_crs = _resample(original, image, labels["gsd_m"], change)
            else:
                image = score.georeferenced(original, labels["gsd_m"], folder)
                with rasterio.open(image) as source:
                    to_crs = source.transform
            yield Case(path.parent.name, original.stem, open_thermal([image])[0], labels, to_crs)


def by_site(tallies: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The sum of each site's tallies."""
    sites: dict[str, Any] = {}
    for site, tally in tallies:
        sites[site] = sites.get(site, score.Tally()) + tally
    return sites


def mean_site_f1(sites: dict[str, Any]) -> float:
    """The headline figure. Sites without modules have no F1."""
    return float(np.mean([tally.f1 for tally in sites.values() if tally.ious or tally.missed] or [0]))


def report(sites: dict[str, Any]) -> str:
    """The table that score.py prints."""
    total = sum(sites.values(), score.Tally()).row("all") + f"  mean site F1 {mean_site_f1(sites):.4f}"
    return "\n".join([*(tally.row(site) for site, tally in sites.items()), total])


def draw_overlay(case: Case, found: Found, path: Path) -> None:
    """A PNG with detected modules in green, inferred ones in yellow, unmapped areas in blue, and labels as red dots."""
    tile = read_tile(case.raster, patch_around(case.raster.bounds, OVERLAY_PX_PER_M, halo_m=0))
    grey = np.interp(tile.values, np.percentile(tile.values[tile.valid], [1, 99]), [0, 255]) * tile.valid
    picture = cv2.cvtColor(grey.astype(np.uint8), cv2.COLOR_GRAY2BGR)
    for index, colour in enumerate(ORIGIN_BGR):
        cv2.polylines(
            picture,
            list(tile.to_pixels(found.modules.corners[found.modules.origin == index]).astype(np.int32)),
            True,
            colour,
        )
    rims = [tile.to_pixels(area.exterior.coords).astype(np.int32) for area in found.unmapped]
    cv2.polylines(picture, rims, True, UNMAPPED_BGR, 2)
    for centre in tile.to_pixels(case.truth.mean(axis=1)).astype(int).tolist():
        cv2.circle(picture, centre, 3, LABEL_BGR, cv2.FILLED)
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", default=["sites"], help="folders of the yardstick")
    parser.add_argument("--method", default="net", choices=("net", "classical", "maskrcnn"))
    parser.add_argument("--model", type=Path)
    parser.add_argument("--turn", type=float, default=0, help="turn the images by so many degrees")
    parser.add_argument("--mirror", action="store_true", help="exchange left and right")
    parser.add_argument("--scale", type=float, default=1, help="state a pixel size that is wrong by this factor")
    parser.add_argument("--gsd", type=float, default=0, help="coarsen the images to so many metres a pixel")
    parser.add_argument("--overlays", type=Path, help="a folder for a picture of each image with errors")
    args = parser.parse_args()

    detector = import_module(f"pv_gis.detectors.{args.method}").load(args.model)
    tallies = []
    for case in load_cases(args.folders, Change(args.turn, args.mirror, args.gsd, args.scale)):
        found = find_modules(case.raster, detector, Work())
        tally = case.tally(found.modules.corners)
        tallies.append((case.site, tally))
        if args.overlays and tally.false + tally.missed:
            name = f"{case.site}_{case.name}_false{tally.false}_missed{tally.missed}.png"
            draw_overlay(case, found, args.overlays / name)
    print(report(by_site(tallies)))


if __name__ == "__main__":
    main()

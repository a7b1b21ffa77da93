"""Print the detection paper's stage table for each method, on the yardstick's sites.

    python benchmarks/stages.py [--maskrcnn MODEL] [--methods net classical maskrcnn]

Precision, recall and F1 are over all modules, as in the paper. Seconds are CPU seconds for all images, from
opened rasters up to the end of that stage.
"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from yardstick import Case, by_site, load_cases, mean_site_f1, score

from pv_gis.detectors.base import Detections, Detector
from pv_gis.detectors.classical import Classical
from pv_gis.detectors.classical.segments import find_segments
from pv_gis.geometry.modules import Modules
from pv_gis.geometry.overlaps import best_of_clashing
from pv_gis.layout.detection import detect_modules
from pv_gis.layout.grid import apply_grid
from pv_gis.raster.source import Raster
from pv_gis.raster.tiles import Tile
from pv_gis.work import Work

MIN_COVER = 0.9
METHODS = {"classical": "Segmentation + SVM", "maskrcnn": "Mask R-CNN", "net": "Default net"}
COLUMNS = (
    "Stage",
    "Precision",
    "Recall",
    "F1",
    "F1, 90 % cover",
    "Mean site F1",
    "False in no_pv",
    "Seconds",
    "Paper's P / R / F1",
)
# Tables 2 and 3 of Vega Díaz et al. (2020), on their own three plants.
PAPER = {
    "Segmentation, the paper's thresholds": "0.886 / 0.961 / 0.922",
    "Segmentation + SVM": "0.985 / 0.965 / 0.975",
    "Segmentation + SVM + grid": "0.997 / 0.970 / 0.983",
    "Mask R-CNN": "0.995 / 0.949 / 0.972",
    "Mask R-CNN + grid": "0.996 / 0.981 / 0.989",
}


@dataclass(frozen=True)
class Segmenter(Classical):
    """The classical method without its SVM.

    The paper draws its segments into one mask, where the largest prevails. With faint seams all of them count,
    since it is the SVM that chooses among those that overlap.
    """

    faint_seams: bool = True

    def detect(self, tile: Tile) -> Detections:
        corners = tile.to_metres(find_segments(tile.values, tile.valid, self.faint_seams))
        if not self.faint_seams:
            corners = corners[best_of_clashing(corners, shapely.area(shapely.polygons(corners)))]
        return Detections(Modules.of(corners, 1))


def detectors(methods: Sequence[str], maskrcnn: Path | None) -> dict[str, Detector]:
    found: dict[str, Detector] = {}
    for method in methods:
        detector = import_module(f"pv_gis.detectors.{method}").load(maskrcnn if method == "maskrcnn" else None)
        detector.check()
        if method == "classical":
            found["Segmentation, the paper's thresholds"] = Segmenter(detector.model, faint_seams=False)
            found["Segmentation, with faint seams"] = Segmenter(detector.model)
        found[METHODS[method]] = detector
    return found


def stages(name: str, detector: Detector, raster: Raster) -> Iterator[tuple[str, np.ndarray, float]]:
    """Each stage's name, its outlines, and the seconds up to its end."""
    start = time.process_time()
    found = detect_modules(raster, detector, Work())
    seconds = time.process_time() - start
    yield name, found.modules.corners, seconds
    if not isinstance(detector, Segmenter):
        start = time.process_time()
        modules = apply_grid(found.modules, found.table_map, raster, detector, Work())
        yield f"{name} + grid", modules.corners, seconds + time.process_time() - start


def strict_tally(case: Case, corners: np.ndarray) -> Any:
    """The paper's rule: a match that covers less than 90 % of its module is a false detection, and a miss."""
    found, truth = case.polygons(corners), shapely.make_valid(case.polygons(case.truth))
    own, other = shapely.STRtree(truth).query(found, "intersects")
    covering = shapely.area(shapely.intersection(found[own], truth[other])) >= MIN_COVER * shapely.area(truth[other])
    loose, strict = case.tally(corners), case.tally(corners[np.unique(own[covering])])
    lost = len(loose.ious) - len(strict.ious)
    return score.Tally(strict.ious, loose.false + lost, loose.missed + lost)


def row(name: str, results: list[tuple[str, Any, Any, float]]) -> list[str]:
    sites = by_site((site, tally) for site, tally, _, _ in results)
    total, strict = sum(sites.values(), score.Tally()), sum((result[2] for result in results), score.Tally())
    hits = len(total.ious)
    shares = (hits / max(hits + total.false, 1), hits / (hits + total.missed), total.f1, strict.f1, mean_site_f1(sites))
    seconds = sum(result[3] for result in results)
    return [
        name,
        *(f"{share:.3f}" for share in shares),
        str(sites["no_pv"].false),
        f"{seconds:.1f}",
        PAPER.get(name, ""),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--maskrcnn", type=Path, help="weights from `pv-gis train maskrcnn`; without them it is left out"
    )
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = parser.parse_args()

    chosen = detectors([method for method in args.methods if args.maskrcnn or method != "maskrcnn"], args.maskrcnn)
    results = defaultdict(list)
    for case in load_cases():
        for name, detector in chosen.items():
            for stage, corners, seconds in stages(name, detector, case.raster):
                results[stage].append((case.site, case.tally(corners), strict_tally(case, corners), seconds))
    for cells in (COLUMNS, ["---"] * len(COLUMNS), *(row(name, each) for name, each in results.items())):
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()

"""Time each job as a whole process, through each interface, against baselines taken in the same run.

    ./run python benchmarks/speed.py [--sizes rooftop 5MW 20MW] [--scale] [--maskrcnn MODEL] [--folder FOLDER]

"read" is a process that decodes the job's rasters block by block on one thread. Linux and macOS only.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import rasterio
from plants import MODULES, Plants

SAMPLE = Path(__file__).parents[1] / "sample_data"
BARE_READ = """
import sys, rasterio
with rasterio.Env(GDAL_CACHEMAX=64 * 2**20):
    for path in sys.argv[1:]:
        with rasterio.open(path) as raster:
            for _, window in raster.block_windows():
                raster.read(window=window)
"""
# A small process of its own, because a child's peak memory starts at that of its parent.
TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
# A job that is over sooner is run again, and its best time counts.
REPEAT_UNDER_S = 4.0


@dataclass(frozen=True, order=True)
class Cost:
    wall_s: float
    peak_mb: float


def _once(command: Sequence[object]) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        words = [str(word).replace("{out}", folder) for word in command]
        done = subprocess.run([sys.executable, "-c", TIMER, *words], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    wall_s, peak = map(float, done.stdout.split())
    return Cost(wall_s, peak / (2**20 if sys.platform == "darwin" else 2**10))


def measure(*command: object) -> Cost:
    """Wall time, and the peak memory of the largest process. `{out}` stands for an empty folder."""
    cost = _once(command)
    return min(cost, _once(command)) if cost.wall_s < REPEAT_UNDER_S else cost


@cache
def bare_read_s(*rasters: Path) -> float:
    return measure(sys.executable, "-c", BARE_READ, *rasters).wall_s


def megapixels(path: Path) -> float:
    with rasterio.open(path) as raster:
        return raster.width * raster.height / 1e6


def job_command(interface: str, job: str, thermal: Path, **options: object) -> list[object]:
    options["output"] = "{out}/plant.gpkg"
    if interface == "Python":
        function = {"detect": "detect_panels", "inspect": "inspect_plant"}[job]
        values = {name: str(value) for name, value in options.items()}
        return [sys.executable, "-c", f"import pv_gis; pv_gis.{function}({str(thermal)!r}, **{values!r})"]
    if interface == "qgis_process":
        words = (f"{name.upper()}={value}" for name, value in options.items())
        return ["qgis_process", "run", f"pv_gis:{job}", "--", f"THERMAL={thermal}", *words]
    return ["pv-gis", job, thermal, *(f"--{name}={value}" for name, value in options.items())]


@dataclass(frozen=True)
class Table:
    maskrcnn_s_per_mpx: float | None

    def row(
        self,
        plant: str,
        job: str,
        thermal: Path,
        interface: str = "command",
        read: Sequence[Path] = (),
        **options: object,
    ) -> None:
        """`read` has the rasters to take as the baseline, where that is not `thermal`."""
        rasters = [thermal, *(value for value in options.values() if isinstance(value, Path))]
        cost, read_s = (
            measure(*job_command(interface, job, thermal, **options)),
            sum(map(bare_read_s, read)) or bare_read_s(*rasters),
        )
        faster = (
            self.maskrcnn_s_per_mpx and self.maskrcnn_s_per_mpx * sum(map(megapixels, read or [thermal])) / cost.wall_s
        )
        name = " ".join([job, *(str(value) if key == "method" else f"+ {key}" for key, value in options.items())])
        cells = (plant, name, interface, f"{cost.wall_s:.1f}", f"{cost.peak_mb:.0f}", f"{read_s:.1f}")
        ratios = (f"{cost.wall_s / read_s:.1f}", f"{faster:.0f}" if faster else "")
        print(f"| {' | '.join((*cells, *ratios))} |", flush=True)


def maskrcnn_s_per_mpx(model: Path, thermal: Path) -> float:
    """On the raster's own pixels in camera frames, not enlarged, and without its start-up."""
    import numpy as np
    from rasterio.windows import Window

    from pv_gis.detectors import maskrcnn
    from pv_gis.raster.tiles import Tile

    detector = maskrcnn.load(model)
    detector.check()
    with rasterio.open(thermal) as raster:
        values = raster.read(1, window=Window(raster.width // 2 - 320, raster.height // 2 - 256, 640, 512))
    tile, seconds = Tile(values, np.isfinite(values), detector.px_per_m), []
    for _ in range(2):
        start = time.perf_counter()
        detector.detect(tile)
        seconds.append(time.perf_counter() - start)
    return min(seconds) / (values.size / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", nargs="+", default=list(MODULES), choices=list(MODULES))
    parser.add_argument("--scale", action="store_true", help="also the last size tenfold, and in a huge empty raster")
    parser.add_argument("--maskrcnn", type=Path, help="a model from `pv-gis train maskrcnn`, for the second baseline")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "pv-gis-benchmark"))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)

    table = Table(maskrcnn_s_per_mpx(args.maskrcnn, SAMPLE / "thermal.tif") if args.maskrcnn else None)
    print(f"pv-gis --help: {measure('pv-gis', '--help').wall_s:.2f} s")
    print(f"Mask R-CNN: {table.maskrcnn_s_per_mpx:.1f} s a megapixel\n" if table.maskrcnn_s_per_mpx else "")
    print("| Plant | Job | Through | Seconds | Peak MB | Read, s | × read | Times faster than Mask R-CNN |")
    print("| --- " * 8 + "|")
    for interface in ("command", "qgis_process"):
        table.row("sample", "inspect", SAMPLE / "thermal.tif", interface, rgb=SAMPLE / "rgb.tif")
    for size in args.sizes:
        plants = Plants(args.folder, size)
        tiles = plants.tiles()
        for job in ("detect", "inspect"):
            for interface in ("Python", "command", "qgis_process"):
                table.row(f"{size}, {megapixels(tiles):.0f} Mpx", job, tiles, interface)
            table.row(f"{size}, strips", job, plants.strips())
        table.row(f"{size}, degrees", "detect", plants.degrees())
        table.row(size, "inspect", tiles, rgb=plants.rgb())
        table.row(size, "detect", tiles, method="classical")
    if args.scale:
        table.row(size, "inspect", tiles, report="{out}/report.html")
        # Read as one VRT, the ten copies would share GDAL's cache.
        table.row(f"{size} × 10, VRT", "inspect", plants.tenfold(), read=[tiles] * 10, report="{out}/report.html")
        table.row(f"{size} in 100,000² px", "detect", plants.sparse(), read=[tiles])


if __name__ == "__main__":
    main()

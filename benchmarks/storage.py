"""CPU time and memory of a run's work on the register: `python benchmarks/storage.py MODULES`.

No pixels are read. The modules are a simulated plant's true ones, with every number filled in and a finding with two
pictures on one in a hundred.
"""

import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from pv_gis.alignment.flight_blocks import Joined
from pv_gis.flight import Flight
from pv_gis.geometry.modules import Modules
from pv_gis.geopackage.access import read_stored
from pv_gis.geopackage.recording import record_run
from pv_gis.merging import merge_flight
from pv_gis.options import InspectOptions
from pv_gis.raster.source import Raster, open_thermal
from pv_gis.register.result import Log
from pv_gis.register.surveys import describe_run
from pv_gis.schema import COLUMNS, EVIDENCE, LAYERS, PICTURES
from pv_gis.simulate.files import write_thermal
from pv_gis.simulate.plant import Plant, make_plant
from pv_gis.work import Work

PICTURE_BYTES = 4000
RUNS = {"first survey": ("a", (0, 0)), "the same flight again": ("a", (0, 0)), "next survey, 5 m off": ("b", (3, -4))}


def flight_of(plant: Plant, raster: Raster, checksum: str, shift_m: tuple[float, float]) -> Flight:
    modules = replace(Modules.of(plant.corners + shift_m, 1.0), table=plant.table, tier=plant.tier, col=plant.col)
    blocks = Joined([raster], modules, shapely.box(*np.add(plant.bounds, np.tile(shift_m, 2))), [])
    return Flight([[checksum]], None, blocks, modules, modules, pd.DataFrame(), shapely.Polygon(), [])


def log_of(panels: pd.DataFrame, seed: int) -> Log:
    rng = np.random.default_rng(seed)
    numbers = {
        name: 50 * rng.random(len(panels)) for name in LAYERS["observations"] if COLUMNS[name].sql_type == "REAL"
    }
    seen = panels[["module_key", "panel_id", "presence", "block"]].assign(
        **numbers, thermal_class="normal", good_view=True
    )
    spot = dict.fromkeys(EVIDENCE) | {"source": "thermal", "detected_class": "hot_spot", "delta_t_k": 15}
    spot |= dict.fromkeys(PICTURES, rng.bytes(PICTURE_BYTES))
    sightings = [spot | {"members": [key]} for key in panels["module_key"][::100].tolist()]
    return Log(seen, sightings)


def run_once(flight: Flight, path: Path) -> str:
    options = InspectOptions(thermal=(flight.blocks.rasters[0].path,), module_watts=400)
    checksum, start = flight.checksums[0][0], time.process_time()
    stored = read_stored(path, flight.frame.crs, flight.checksums, None)
    read = time.process_time()
    run = describe_run(options, {}, stored.runs, {}) | {"flight": checksum, "survey": stored.survey.number}
    merged = merge_flight(flight, stored, run, options, Work())
    matched = time.process_time()
    result = replace(merged.result, logs=[(run, log_of(merged.panels, ord(checksum)))])
    del merged  # as a run does
    writing = time.process_time()
    record_run(path, stored, result)
    return (
        f"reading {read - start:.1f}, aligning and naming {matched - read:.1f}, "
        f"writing {time.process_time() - writing:.1f} CPU-s; {path.stat().st_size / 1e6:.0f} MB on disk; "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB"
    )


def main(count: int, folder: Path) -> None:
    plant = make_plant(count, cols=28)
    (raster,) = open_thermal([write_thermal(make_plant(10), folder / "thermal.tif", 0.1)])
    for name, (checksum, shift_m) in RUNS.items():
        print(f"{name}: {run_once(flight_of(plant, raster, checksum, shift_m), folder / 'plant.gpkg')}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]), Path(scratch))

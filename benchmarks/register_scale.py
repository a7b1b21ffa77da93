"""What a drawing and a previous survey add to a run, in CPU seconds and peak memory.

python benchmarks/register_scale.py [MODULES]

The rasters of a 200 MW plant take hours to draw. So every stage that reads no pixels runs at full size, each
variant in a process of its own, and the cost of the others is scaled up from a small plant.
"""

from __future__ import annotations

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import numpy as np
import pyproj
import shapely

from pv_gis import inspect_plant
from pv_gis.findings.building import list_findings
from pv_gis.geometry.frame import Frame
from pv_gis.geometry.modules import Modules
from pv_gis.geopackage.access import write_result
from pv_gis.geopackage.previous import open_previous
from pv_gis.options import InspectOptions
from pv_gis.register.history import add_history
from pv_gis.register.identity import match_previous
from pv_gis.register.layers import panels_of, tables_of
from pv_gis.register.result import Result
from pv_gis.register.strings import name_strings
from pv_gis.simulate.files import write_thermal
from pv_gis.simulate.plant import CRS, make_plant

SMALL = 6000
COLS = 28


def draw_strings(count: int, path: Path) -> None:
    plant = make_plant(count, cols=COLS)
    hulls = shapely.convex_hull(shapely.multipoints(plant.corners.reshape(-1, 2), plant.string.repeat(4) - 1))
    names = [f"S{number + 1}" for number in range(len(hulls))]
    gpd.GeoDataFrame({"string_id": names}, geometry=hulls, crs=CRS).to_file(path)


def survey(count: int, output: Path, strings: Path | None, shift_m: tuple[float, float]) -> str:
    """The stages of a run that read no pixels, on the true modules of a simulated plant."""
    plant, frame = make_plant(count, cols=COLS), Frame(pyproj.CRS(CRS))
    modules = replace(Modules.of(plant.corners + shift_m, 1.0), table=plant.table, tier=plant.tier, col=plant.col)
    footprint = shapely.box(*np.add(plant.bounds, np.tile(shift_m, 2)))
    options, flight = InspectOptions(thermal=(Path("thermal.tif"),), output=output), str(shift_m).replace(" ", "")
    start = time.process_time()
    previous = open_previous(options, frame, flight)
    panels = panels_of(modules, frame)
    if strings:
        panels = panels.assign(**name_strings(strings, frame, modules, footprint)[0])
    panels, match, _ = match_previous(previous, frame, modules, footprint, panels)
    panels = panels.assign(thermal_class=plant.thermal_class, delta_t_k=plant.delta_t_k, thermal_cause="cell")
    findings = list_findings(panels, modules, frame, options)
    result = Result(panels, tables_of(panels), findings, {"flight": flight})
    result = add_history(result, match, frame, footprint, options)
    writing = time.process_time()
    write_result(result, output)
    end, peak_mb = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    right = (panels["string_id"].str[1:].astype(float) == plant.string).mean() if strings else np.nan
    return (
        f"{end - start:.0f} s, {end - writing:.0f} s of it writing; {peak_mb} MB; rightly named {right:.2%}; "
        f"{result.findings['history'].value_counts().to_dict() if result.findings is not None else ''}"
    )


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 360_000
    with TemporaryDirectory() as name, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        output, strings = Path(name, "plant.gpkg"), Path(name, "strings.gpkg")
        pool.submit(draw_strings, count, strings).result()
        print("first survey:", pool.submit(survey, count, output, None, (0, 0)).result())
        print("next survey, with strings:", pool.submit(survey, count, output, strings, (3, -4)).result())
        raster = write_thermal(make_plant(SMALL, cols=COLS), Path(name, "thermal.tif"))
        for _ in ("to load the models", "to measure"):
            start = time.process_time()
            inspect_plant(raster)
        print(f"inspection without RGB or writing, scaled: {(time.process_time() - start) * count / SMALL:.0f} s")


if __name__ == "__main__":
    main()

"""CPU time and memory of writing a GeoPackage, and of writing it again: `python benchmarks/storage.py MODULES`."""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from pv_gis.geopackage.access import write_result
from pv_gis.register.layers import panel_ids, table_ids, tables_of
from pv_gis.register.result import Result
from pv_gis.schema import COLUMNS, LAYERS
from pv_gis.simulate.files import truth
from pv_gis.simulate.plant import make_plant

PICTURE_BYTES = 4000


def inspected(modules: int) -> Result:
    """Every number filled in, and a finding with two pictures on one module in a hundred."""
    plant, rng = make_plant(modules), np.random.default_rng(0)
    numbers = {name: 50 * rng.random(modules) for name in LAYERS["panels"] if COLUMNS[name].sql_type == "REAL"}
    table_id = table_ids(plant.table)
    address = {"panel_id": panel_ids(table_id, plant.tier, plant.col), "table_id": table_id}
    panels = truth(plant)[["tier", "col", "thermal_class", "fault_class", "geometry"]].assign(**address, **numbers)
    findings = panels.iloc[::100][["panel_id", "table_id", "geometry"]]
    pictures = dict.fromkeys(("thermal_picture", "rgb_picture"), rng.bytes(PICTURE_BYTES))
    findings = findings.assign(finding_id="F-" + findings["panel_id"], **pictures)
    return Result(panels, tables_of(panels), findings, {}, continues=True, same_flight=True)


def peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main(modules: int) -> None:
    result = inspected(modules)
    before_mb = peak_mb()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "plant.gpkg"
        for name in ("new file", "existing file"):
            start = time.process_time()
            write_result(result, path)
            seconds, size_mb = time.process_time() - start, path.stat().st_size / 1e6
            print(f"{name}: {seconds:.2f} CPU-s, peak memory {before_mb} -> {peak_mb()} MB, {size_mb:.0f} MB on disk")


if __name__ == "__main__":
    main(int(sys.argv[1]))

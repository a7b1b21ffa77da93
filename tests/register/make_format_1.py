"""How `format_1.zip` was made: `python make_format_1.py CHECKOUT`, with a checkout of commit d4dad80.

Two simulated flights are inspected by that release, and the register gets every kind of edit that its manual lists.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import shapely
from flights import FAULTS, draw, edit, fly, judge, opened, outline

SHIFT_M = (1, -1)
LASTING = FAULTS | {"T001-2-09": ("substring", 5), "T003-2-03": ("warm_module", 5), "T003-1-10": ("substring", 5)}


def small(path):
    """In whole tenths of a kelvin, which compress well."""
    with rasterio.open(path) as source:
        celsius, profile = source.read(), source.profile | {"dtype": "int16", "nodata": 0, "compress": "deflate"}
    with rasterio.open(path, "w", predictor=2, **profile) as raster:
        raster.write(np.nan_to_num(celsius * 10).round().astype("int16"))
        raster.scales, raster.units = (0.1,), ("degC",)
    return path


def moved(shape):
    return shapely.affinity.translate(shape, *SHIFT_M)


def main(checkout, folder):
    def release(*arguments):
        command = [sys.executable, "-m", "pv_gis", *map(str, arguments)]
        subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONPATH": checkout}, check=True)

    path, settings = folder / "plant.gpkg", ["--irradiance", 900, "--module-watts", 400]
    first = small(fly(folder / "1.tif", LASTING | {"T004-1-02": ("substring", 5)}))
    second = small(fly(folder / "2.tif", LASTING | {"T001-1-11": ("substring", 5)}, shift_m=SHIFT_M, seed=2))
    release("inspect", first, "-o", path, "--site", "Hill", "--survey-time", "2024-06-21", *settings)
    judge(path, "F-T001-1-04", verdict="rejected", note="bird")
    judge(path, "F-T004-1-02", status="repaired")
    edit(path, "ALTER TABLE panels ADD COLUMN serial TEXT", "UPDATE panels SET serial = 'SN1' WHERE fid = 30")
    edit(path, "UPDATE observations SET thermal_cause = 'cable tie' WHERE fid = 4")
    release("inspect", second, "-o", path, "--survey-time", "June 2025", *settings)

    judge(path, "S-T002-1-01", verdict="confirmed", finding_id="WO-17")
    judge(path, "F-T004-2-06", class_="glass_breakage")
    judge(path, "F-T001-2-09", coa=3, loss_kw=0.25, action="Call the maker.", delta_t_k=9.5)
    draw(path, "findings", moved(outline("T003-1-10").buffer(-0.3)), "finding_id = 'F-T003-1-10'")
    draw(path, "findings", moved(outline("T004-1-08").buffer(-0.3)), class_="warm_module", note="loose clamp")
    draw(path, "panels", moved(outline("T003-1-03").buffer(-0.1, join_style="mitre")), "panel_id = 'T003-1-03'")
    draw(path, "panels", shapely.affinity.translate(moved(outline("T002-2-12")), 1.02), serial="SN2")
    edit(
        path,
        "DELETE FROM findings WHERE finding_id = 'F-T003-2-03'",
        "DELETE FROM panels WHERE panel_id = 'T004-2-12'",
        "UPDATE panels SET panel_id = 'Roof 1' WHERE panel_id = 'T001-1-01'",
        "UPDATE panels SET inverter = 'A', string_id = 'A1' WHERE table_id = 'T002' AND tier = 1",
        "UPDATE panels SET t_max_c = 99.5, fault_class = 'soiling' WHERE panel_id = 'T003-1-01'",
        "ALTER TABLE findings ADD COLUMN needs_review TEXT",
        "UPDATE findings SET needs_review = 'by the owner' WHERE finding_id = 'WO-17'",
        "ALTER TABLE tables ADD COLUMN washed TEXT",
        "UPDATE tables SET washed = 'May' WHERE table_id = 'T002'",
        "UPDATE runs SET wind = 3 WHERE run_id = 2",
        "CREATE VIEW warm AS SELECT fid, panel_id, substrings FROM panels WHERE thermal_class = 'hot_spot'",
        "INSERT INTO layer_styles (f_table_name, styleName, styleQML, useAsDefault)"
        " VALUES ('panels', 'Mine', '<qgis/>', 1)",
    )
    with opened(path) as dataset:
        dataset.CopyLayer(dataset.GetLayer("tables"), "fence")
    release("report", path, "-o", folder / "findings.csv")
    shutil.make_archive(Path(__file__).with_name("format_1"), "zip", folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(sys.argv[1], Path(name))

import numpy as np
import pytest
from plain_layouts import regular

from pv_gis import detect_panels, inspect_plant
from pv_gis.evaluate import match
from pv_gis.simulate.appearance import Look
from pv_gis.simulate.files import truth, write_thermal
from pv_gis.simulate.plant import furnish

CORNERS = regular(rows=3, per_row=1, cols=60)
ADDRESS = np.indices((3, 2, 60)).reshape(3, -1).T + 1


def block(path, first_m, last_m, shift_m=(0, 0), module_c=45):
    """A cut across all rows. Its overlap with the next shows no table's end."""
    plant = furnish(CORNERS, ADDRESS, Look(module_c=module_c, ground_c=module_c - 12), 1, 0)
    west, south, _, north = plant.bounds
    return write_thermal(plant, path, 0.06, (west + first_m, south, west + last_m, north), shift_m)


def test_blocks_out_of_register_give_each_module_once_and_no_finding_at_their_seams(tmp_path):
    paths = [
        block(tmp_path / "a.tif", 0, 30),
        block(tmp_path / "c.tif", 45, 76, (-1.3, 1.5), 41),
        block(tmp_path / "b.tif", 21, 54, (2, -0.5), 50),
    ]
    panels = inspect_plant(paths, irradiance=[900, 800, 1000])
    own, true, _ = match(panels.geometry.to_numpy(), truth(furnish(CORNERS, ADDRESS, Look(), 1, 0)).geometry.to_numpy())
    assert len(panels) == len(own) == len(CORNERS)
    assert panels["panel_id"][own].tolist() == [f"T{a:03}-{b}-{c:02}" for a, b, c in ADDRESS[true]]
    assert panels["finding_id"].isna().all()
    # The blocks change over in the middle of each overlap.
    assert panels.groupby("block")["col"].max().tolist() == pytest.approx([18, 60, 42], abs=1)


def test_blocks_that_only_touch_are_not_slid_into_each_other(tmp_path):
    panels = detect_panels([block(tmp_path / "a.tif", 0, 36), block(tmp_path / "b.tif", 36, 76)])
    assert panels.total_bounds == pytest.approx([*CORNERS.min(axis=(0, 1)), *CORNERS.max(axis=(0, 1))], abs=0.15)

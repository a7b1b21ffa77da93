"""The whole product, run again and again into one file that a user works in between."""

import shutil

import pytest
import shapely
from registers import draw, edit, kept, stored, validate

from pv_gis import detect_panels, inspect_plant
from pv_gis.schema import LAYERS
from pv_gis.simulate.files import write_thermal
from pv_gis.simulate.plant import make_plant


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flights")
    plant = make_plant(modules=150, seed=3, tiers=2, cols=14, fault_share=0.08)
    write_thermal(plant, folder / "june.tif")
    write_thermal(plant, folder / "next june.tif", shift_m=(2.0, -1.0))
    write_thermal(make_plant(modules=90, seed=4, tiers=3, cols=9, angles_deg=(30,)), folder / "elsewhere.tif")
    path = folder / "plant.gpkg"
    inspect_plant(folder / "june.tif", output=path)
    edit(
        path,
        "UPDATE findings SET verdict = 'rejected' WHERE fid = 1",
        "UPDATE findings SET class = 'glass_breakage', note = 'seen on site' WHERE fid = 2",
        "ALTER TABLE panels ADD COLUMN serial TEXT",
        "UPDATE panels SET serial = 'SN' || fid WHERE fid % 10 = 0",
    )
    draw(path, "findings", stored(path, "panels").geometry[30].buffer(-0.2), note="loose clamp")
    return folder


@pytest.fixture
def worked_on(flights, tmp_path):
    return shutil.copy(flights / "plant.gpkg", tmp_path / "plant.gpkg")


def work_in(path):
    findings, panels = stored(path, "findings", "finding_id"), stored(path, "panels", "panel_id")
    return {
        "rejected": list(findings.index[findings.verdict == "rejected"]),
        "broken": list(findings.index[findings["class"] == "glass_breakage"]),
        "notes": sorted(findings.note.dropna()),
        "findings": len(findings),
        "serials": panels.serial.dropna().to_dict(),
    }


def test_the_users_work_outlives_every_kind_of_run(flights, worked_on):
    work, later = work_in(worked_on), worked_on.with_name("later.gpkg")
    for job, flight, options in (
        (inspect_plant, "june.tif", {}),
        (detect_panels, "june.tif", {}),
        (inspect_plant, "next june.tif", {"output": later, "previous": worked_on}),
        (inspect_plant, "next june.tif", {"output": later, "previous": worked_on}),
        (detect_panels, "next june.tif", {}),
        (inspect_plant, "next june.tif", {}),
    ):
        job(flights / flight, **{"output": worked_on} | options)
        path = options.get("output", worked_on)
        assert work_in(path) == work
        assert not kept(path)
    for path in (worked_on, later):
        findings = stored(path, "findings")
        assert shapely.contains(stored(path, "panels").geometry[30], findings[findings.source == "user"].geometry).all()
        assert list(stored(path, "observations").groupby("survey").size()) == [150, 150]
        validate(path)


def test_no_column_of_the_product_passes_for_the_users_own(worked_on):
    for layer, columns in LAYERS.items():
        assert set(stored(worked_on, layer)) - {"geometry", "serial"} == set(columns)


def test_a_corrected_layer_can_be_given_back_from_the_output_itself(flights, worked_on):
    edit(
        worked_on,
        "DELETE FROM panels WHERE fid = (SELECT max(fid) FROM panels WHERE finding_id IS NULL AND serial IS NULL)",
    )
    work, corrected = work_in(worked_on), stored(worked_on, "panels")
    inspect_plant(flights / "june.tif", output=worked_on, panels=worked_on)
    assert work_in(worked_on) == work
    assert set(corrected.panel_id) <= set(stored(worked_on, "panels").panel_id)
    assert stored(worked_on, "panels_kept").equals(corrected)
    assert len(stored(worked_on, "panels").query("presence == 'present'")) == 149


def test_another_plant_gets_none_of_the_work_and_destroys_none(flights, worked_on):
    findings = stored(worked_on, "findings")
    panels = inspect_plant(flights / "elsewhere.tif", output=worked_on)
    assert "serial" not in panels
    assert stored(worked_on, "findings").verdict.isna().all()
    assert stored(worked_on, "findings_kept").equals(findings)
    assert any("findings_kept" in note for note in panels.attrs["notes"])

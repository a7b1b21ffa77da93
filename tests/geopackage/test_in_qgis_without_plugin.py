import base64
import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from flights import (
    SPOT,
    SUBSTRING,
    edit,
    findings,
    judge,
    reported,
    stored,
    validate,
)

from pv_gis.geopackage.styles import THERMAL_COLOURS

HERE = Path(__file__).parent
# Machado, Oliveira and Fernandes (2009), full severity, for linear RGB.
COLOUR_BLINDNESS = {
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.fixture(scope="module")
def session(inspected, june, tmp_path_factory):
    path = shutil.copy(inspected, tmp_path_factory.mktemp("qgis") / "plant.gpkg")
    judge(path, SPOT, coa_override=3)
    reported(path)
    edit(path, f"UPDATE findings SET panel_id = '<img src=x>' WHERE finding_id = '{SPOT}'")
    launcher = os.environ.get("PV_GIS_TEST_LAUNCHER", HERE.parents[1] / "run")
    command = [launcher, "python", HERE / "in_qgis.py", path, june]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return path, json.loads(done.stdout.splitlines()[-1])


def test_the_map_reads_from_the_whole_plant_down_to_one_module(session):
    seen = session[1]
    assert seen["plant"] == {"colour": [0xCC, 0x33, 0x11], "labels": []}, "a safety matter's marker lies on top"
    assert seen["table"]["colour"] == pytest.approx([0.9 * 0xE6, 0.9 * 0x9F, 0], abs=2)
    assert "T001" in seen["table"]["labels"]
    assert any(label.startswith("hot spot") for label in seen["module"]["labels"])
    assert seen["close"]["colour"] == [0, 0, 0], "the image under a module shows"
    assert "T001-1-04" in seen["close"]["labels"]


def test_the_form_shows_the_picture_and_keeps_text_as_text(session):
    (card,) = session[1]["card"]
    assert base64.b64encode(findings(session[0])["thermal_picture"][SPOT]).decode() in card
    assert card.count("<img") == 1
    assert "&lt;img src=x" in card
    assert session[1]["alias"] == "Highest temperature (°C)"


def test_the_form_shows_the_grades_as_soon_as_the_class_changes(session):
    path, seen = session
    assert seen["loss in the form"] == 0.4
    assert seen["grades in the form"] == [3, "Shock risk: replace the module."] and seen["saved grades"] == 3
    assert findings(path).loc[SUBSTRING, ["coa", "action"]].tolist() == seen["grades in the form"]
    assert findings(path).drop(SPOT)[["coa_override", "loss_kw_override", "action_override"]].isna().all(axis=None)


def test_a_drawn_finding_has_its_address_as_soon_as_it_is_drawn(session):
    assert session[1]["drawn addresses"] == [["T003-1-07", "T003"], [None, "T003"]]


def test_runs_and_edits_interleave_while_qgis_has_the_file_open(session):
    path, seen = session
    assert (seen["runs"], seen["saved"], len(stored(path, "runs"))) == (2, True, 4)
    assert findings(path)["verdict"][SPOT] == "rejected"
    drawn = stored(path, "findings").iloc[-1]
    assert drawn[["source", "verdict", "panel_id", "loss_kw"]].tolist() == ["user", "confirmed", "T003-1-07", 0.4]
    assert drawn["finding_id"].startswith("U-") and drawn["thermal_picture"]
    validate(path)


def test_a_default_style_that_the_user_saved_stays_the_default(session):
    assert session[1]["opacity"] == 0.25


@pytest.mark.parametrize("kind", COLOUR_BLINDNESS)
def test_thermal_classes_stay_apart_under_colour_blindness(kind):
    colours = np.array([list(bytes.fromhex(colour[1:])) for colour in THERMAL_COLOURS.values()]) / 255
    seen = np.clip(colours**2.2 @ np.transpose(COLOUR_BLINDNESS[kind]), 0, 1)
    lab = cv2.cvtColor(seen[None].astype(np.float32), cv2.COLOR_LRGB2Lab)[0]
    assert min(np.linalg.norm(one - other) for one, other in itertools.combinations(lab, 2)) > 12

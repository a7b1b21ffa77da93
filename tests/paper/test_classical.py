"""The classical method, from its filters to a trained model of the user's own."""

import json
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from pv_gis.cli import main
from pv_gis.detectors import classical
from pv_gis.detectors.classical.contours import find_quadrilaterals
from pv_gis.detectors.classical.descriptors import is_batched
from pv_gis.detectors.classical.segments import find_segments
from pv_gis.detectors.classical.svm import read_svms
from pv_gis.detectors.filters import clip_outliers
from pv_gis.errors import ModelError
from pv_gis.evaluate import score
from pv_gis.geometry.modules import outlines
from pv_gis.layout.find import find_modules
from pv_gis.modelfile import header
from pv_gis.raster.source import open_thermal
from pv_gis.raster.tiles import patch_around, read_tile
from pv_gis.simulate.canvas import rotation
from pv_gis.simulate.files import write_thermal
from pv_gis.simulate.plant import make_plant
from pv_gis.work import Work

ROOT = Path(__file__).parents[2]


def scored(found, truth):
    return score(shapely.polygons(found), shapely.polygons(truth))


def found_in(path, **settings):
    return find_modules(open_thermal([path])[0], classical.load(None), Work(), **settings).modules


def mask_of(shape):
    y, x = np.indices((80, 80)) + 0.5
    return shapely.contains_xy(shape, x, y).astype(np.uint8)


def test_a_hot_spot_is_clipped_but_a_warm_table_is_not():
    scores, valid = np.zeros((80, 240), "f4"), np.ones((80, 240), bool)
    scores[38:42, 38:42], scores[25:55, 160:] = 9, 3
    clipped = clip_outliers(scores, valid)
    assert (clipped[40, 40], clipped[40, 200]) == (2, 3)


@given(angle=st.floats(0, 6.3), length_px=st.floats(18, 40), skew=st.floats(-0.25, 0.25))
def test_a_segment_gets_its_outline_at_any_angle_and_in_perspective(angle, length_px, skew):
    corners = outlines(np.array([[40, 40]]), np.array([[[16, 0], [skew * length_px, length_px]]]) @ rotation(angle))
    assert scored(find_quadrilaterals(mask_of(shapely.Polygon(corners[0])), 1), corners).iou > 0.88


@pytest.mark.parametrize(
    "shape",
    [
        shapely.Point(40, 40).buffer(12),
        shapely.box(10, 10, 40, 40) - shapely.box(18, 18, 32, 50),
        shapely.box(10, 10, 17, 18),
        shapely.box(5, 5, 75, 75),
    ],
    ids=["round", "hollow", "small", "large"],
)
def test_the_contour_tests_refuse_other_shapes(shape):
    assert not len(find_quadrilaterals(mask_of(shape), 1))


def test_the_papers_thresholds_alone_find_modules_with_clear_seams(tmp_path):
    plant = make_plant(48, seed=1, fault_share=0, long_seam_k=-10, short_seam_k=-10, seam_m=0.04)
    [raster] = open_thermal([write_thermal(plant, tmp_path / "plant.tif")])
    tile = read_tile(raster, patch_around(raster.bounds, 16))
    assert scored(tile.to_metres(find_segments(tile.values, tile.valid, faint_seams=False)), plant.corners).recall > 0.9


@pytest.mark.parametrize(
    "look",
    [
        {},
        {"long_seam_k": -1, "short_seam_k": -0.8, "clamp_k": 0, "rim_k": 0},
        {"long_seam_k": 3, "short_seam_k": 3, "rim_k": 0.3},
        {"ground_c": 52},
        {"half_cut": True, "midline_k": -1},
    ],
    ids=["plain", "faint seams", "warm seams", "warm ground", "half-cut"],
)
def test_modules_are_found_whatever_their_look_and_angle(tmp_path, look):
    plant = make_plant(120, seed=2, angles_deg=(0, 45), tiers=2, cols=10, **look)
    result = scored(found_in(write_thermal(plant, tmp_path / "plant.tif", gsd_m=0.04)).corners, plant.corners)
    assert result.f1 > 0.97
    assert result.iou > 0.8


def test_modules_under_glint_and_wires_are_found_and_gaps_are_not_filled(tmp_path):
    plant = make_plant(96, seed=4, tiers=3, cols=16, glints=0.05, wires=2)
    removed = (plant.tier == 2) & np.isin(plant.col, (3, 9, 10))
    found = found_in(write_thermal(plant[~removed], tmp_path / "plant.tif", gsd_m=0.04)).corners
    assert scored(found, plant.corners[removed]).matched == 0
    assert scored(found, plant.corners[~removed]).recall == 1


def test_the_tile_size_does_not_change_the_modules(labelled):
    whole, tiled = (found_in(labelled.raster, tile_size=size) for size in (1536, 256))
    np.testing.assert_allclose(tiled.corners, whole.corners, atol=0.001, rtol=0)


def test_it_runs_without_the_training_packages(labelled, tmp_path):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['radiomics', 'SimpleITK', 'sklearn', 'torch', 'pywt']));"
        "from pv_gis.cli import main; sys.exit(main())"
    )
    output = tmp_path / "out.gpkg"
    subprocess.run(
        [sys.executable, "-c", code, "detect", labelled.raster, "--method", "classical", "-o", output], check=True
    )
    assert len(gpd.read_file(output, layer="panels")) == len(labelled.plant)


def test_an_svm_trained_on_one_plant_finds_the_modules_of_another(labelled, tmp_path):
    model = tmp_path / "own.json"
    assert main(["train", "svm", str(labelled.raster), str(labelled.labels), "--scenes", "25", "-o", str(model)]) == 0
    plant = make_plant(48, seed=3, angles_deg=(70,), tiers=2, cols=8)
    [raster] = open_thermal([write_thermal(plant, tmp_path / "other.tif", gsd_m=0.05)])
    assert scored(find_modules(raster, classical.load(model), Work()).modules.corners, plant.corners).f1 > 0.95


def test_training_can_choose_descriptors_that_only_pyradiomics_has(labelled, tmp_path, monkeypatch):
    # The whole set takes minutes.
    some = ["segment/original_gldm_DependenceVariance", "segment/original_glrlm_RunEntropy"]
    monkeypatch.setattr("pv_gis.detectors.classical.radiomics.paper_descriptors", lambda: some)
    model, data = tmp_path / "own.json", [str(labelled.raster), str(labelled.labels)]
    assert main(["train", "svm", *data, "--scenes", "10", "--all-descriptors", "-o", str(model)]) == 0
    svm = read_svms(model).cells
    assert not all(map(is_batched, svm.descriptors))
    tile = read_tile(open_thermal([labelled.raster])[0], patch_around(labelled.plant.bounds, 16))
    assert svm.probability(tile.values, tile.to_pixels(labelled.plant.corners[:8])).mean() > 0.7


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"\xff\x00", "damaged"),
        (b"[]", "damaged"),
        (json.dumps(header("svm")).encode(), "damaged"),
        (json.dumps(header("net")).encode(), "--method net"),
        (classical.load(None).model.read_bytes().replace(b"core/", b"rim/"), "damaged"),
    ],
    ids=["missing", "binary", "other JSON", "empty", "other kind", "unknown view"],
)
def test_a_file_that_is_no_svm_is_refused(tmp_path, content, cause):
    if content:
        (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ModelError, match=f"model.json.*{cause}"):
        classical.load(tmp_path / "model.json").check()


def test_it_holds_its_score_on_real_plants(reference_data):
    command = [sys.executable, ROOT / "benchmarks" / "yardstick.py", "--method", "classical"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert float(lines[-1].split()[-1]) >= 0.97
    assert int(next(line for line in lines if line.startswith("no_pv")).split()[-2]) <= 5

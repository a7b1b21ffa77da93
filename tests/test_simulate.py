import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import geometry_mask

from pv_gis.cli import main
from pv_gis.simulate.canvas import View
from pv_gis.simulate.plant import make_plant
from pv_gis.simulate.scenes import random_scene
from pv_gis.simulate.thermal.render import render_thermal


@given(modules=st.integers(1, 400), seed=st.integers(0, 99), angles=st.lists(st.floats(0, 180), min_size=1, max_size=3))
def test_a_plant_has_the_modules_asked_for_and_none_overlap(modules, seed, angles):
    polygons = shapely.polygons(make_plant(modules, seed, angles).corners)
    assert len(polygons) == modules
    assert shapely.union_all(polygons).area == pytest.approx(shapely.area(polygons).sum())


def test_windows_fit_together():
    plant = make_plant(200, 1, (25,), fault_share=0.2, noise_k=0, glints=0.05, wires=2, step_k=2)
    west, north = plant.bounds[0], plant.bounds[3]
    whole = render_thermal(plant, View(west, north, 0.05, (700, 700)))
    part = render_thermal(plant, View(west + 10, north - 15, 0.05, (300, 300)))
    assert np.quantile(np.abs(whole[300:600, 200:500] - part)[10:-10, 10:-10], 0.98) < 0.1


def test_the_raster_shows_the_true_modules_and_a_seed_repeats(tmp_path, capsys):
    for name in "ab":
        assert main(["simulate", "-o", str(tmp_path / name), "--modules", "30", "--seed", "3"]) == 0
    assert (tmp_path / "a/thermal.tif").read_bytes() == (tmp_path / "b/thermal.tif").read_bytes()
    truth = gpd.read_file(tmp_path / "a/truth.gpkg")
    with rasterio.open(tmp_path / "a/thermal.tif") as raster:
        values, ground = raster.read(1), geometry_mask(truth.geometry, raster.shape, raster.transform)
    assert np.median(values[~ground]) == pytest.approx(45, abs=1.5)
    assert np.nanmedian(values[ground]) == pytest.approx(33, abs=2)


def test_a_real_survey_in_the_folder_is_not_overwritten(tmp_path, capsys):
    (tmp_path / "rgb.tif").write_text("a day's flying")
    assert main(["simulate", "-o", str(tmp_path)]) == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a day's flying"]


@given(seed=st.integers(0, 2**31))
def test_any_training_scene_is_finite_and_blank_where_invalid(seed):
    scene = random_scene(np.random.default_rng(seed), 96, 16)
    image, valid, corners = scene.image, scene.valid, scene.corners
    assert image.shape == valid.shape == (96, 96)
    assert np.isfinite(image).all()
    assert not image[~valid].any()
    assert shapely.is_valid(shapely.polygons(corners)).all()

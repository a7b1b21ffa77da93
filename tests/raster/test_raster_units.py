"""Temperatures are right or empty."""

import json

import numpy as np
import pytest
import rasterio
from raster_forms import write

from pv_gis import inspect_plant
from pv_gis.errors import RasterError
from pv_gis.raster.crops import read_crops
from pv_gis.raster.source import open_thermal


def values_of(raster):
    (values,), (valid,) = read_crops(raster, raster.outline[None], raster.pixels.shape, nearest=True)
    return np.where(valid, values, np.nan)


def heights(survey, ground_m):
    """A surface model of the plant: a slope, tables 1.5 m above it, and 2 cm of noise."""
    rows, columns = np.indices(survey.celsius.shape)
    noise = np.random.default_rng(0).normal(0, 0.02, rows.shape)
    return (ground_m + 0.001 * columns + 0.0005 * rows + 1.5 * (survey.celsius > 40) + noise).astype(np.float32)


@pytest.mark.parametrize("unit, step_k", [("0.04k", 0.04), ("decikelvin", 0.1), ("0.4k", 0.4)])
def test_counts_are_temperatures_only_with_their_unit(unit, step_k, tmp_path, small_survey):
    counts = np.nan_to_num((small_survey.celsius + 273.15) / step_k).round().astype(np.uint16)
    path = write(tmp_path / "counts.tif", counts)
    assert not open_thermal([path])[0].celsius
    (raster,) = open_thermal([path], unit)
    assert raster.celsius
    np.testing.assert_allclose(values_of(raster), small_survey.celsius, atol=0.51 * step_k)


@pytest.mark.parametrize(
    "gain, offset",
    [(1.8, 32), (1.8, 8), (1, 65), (0.01, 0), (6, -120), (40, 18000)],
    ids=["°F", "°F on a cool day", "+65", "0-1", "0-255", "raw"],
)
def test_values_in_no_certain_unit_are_not_temperatures(gain, offset, tmp_path, small_survey):
    (raster,) = open_thermal([write(tmp_path / "a.tif", small_survey.celsius * np.float32(gain) + offset)])
    assert not raster.celsius
    assert "--unit" in raster.notes[0]


def test_grey_levels_in_a_float_file_are_not_temperatures(tmp_path, small_survey):
    assert not open_thermal([write(tmp_path / "a.tif", small_survey.celsius.round())])[0].celsius


def test_stated_unit_does_not_make_impossible_temperatures(tmp_path, small_survey):
    (raster,) = open_thermal([write(tmp_path / "a.tif", small_survey.celsius)], "kelvin")
    assert not raster.celsius
    assert "no plant can have" in raster.notes[0]


def test_grey_levels_said_to_be_celsius_are_not_temperatures(tmp_path, small_survey):
    grey = np.where(small_survey.celsius > np.nanpercentile(small_survey.celsius, 70), 190, 60).astype(np.uint8)
    assert not open_thermal([write(tmp_path / "a.tif", grey)], "celsius")[0].celsius


def test_zero_is_a_temperature_on_a_frosty_day(tmp_path, small_survey):
    frosty = ((small_survey.celsius - np.nanpercentile(small_survey.celsius, 30)) * 10).round() / 10
    (raster,) = open_thermal([write(tmp_path / "a.tif", frosty)])
    assert raster.celsius
    np.testing.assert_array_equal(values_of(raster), frosty)


@pytest.mark.parametrize("ground_m", [3, 35, 310, 900])
def test_heights_are_never_temperatures(ground_m, tmp_path, small_survey):
    assert not open_thermal([write(tmp_path / "export.tif", heights(small_survey, ground_m))])[0].celsius


@pytest.mark.parametrize("slope, grass_m", [(0.0, 0.02), (0.15, 0.06)])
def test_heights_of_tables_among_trees_are_not_temperatures(slope, grass_m, tmp_path):
    rng, (south_m, east_m) = np.random.default_rng(0), 0.03 * np.indices((1200, 1200))
    tables = np.where(south_m % 7 < 4, 2.5 - 0.45 * (south_m % 7), 0)
    crowns = np.kron(rng.uniform(0, 14, (20, 20)), np.ones((60, 60)))
    surface = 30 + slope * east_m + np.where(east_m < 18, tables, crowns) + rng.normal(0, grass_m, tables.shape)
    (raster,) = open_thermal([write(tmp_path / "export.tif", surface.astype(np.float32))])
    assert not raster.celsius
    assert "elevation model" in raster.notes[0]


@pytest.mark.parametrize("storage", [{"tiled": True}, {"blockysize": 1}], ids=["tiles", "strips"])
def test_large_calm_plant_in_an_undeclared_fill_gets_temperatures(storage, tmp_path):
    celsius = np.random.default_rng(0).normal(30, 0.05, (1700, 1700)).astype(np.float32)
    celsius[np.arange(1700) % 230 < 130] += 9  # tables along the rows
    celsius[:2] = celsius[-2:] = 0
    (raster,) = open_thermal([write(tmp_path / "a.tif", celsius, **storage)])
    assert raster.celsius
    np.testing.assert_array_equal(values_of(raster), np.where(celsius == 0, np.nan, celsius))


def test_elevation_model_that_says_so_is_refused(tmp_path, small_survey):
    with rasterio.open(write(tmp_path / "export.tif", heights(small_survey, 35)), "r+") as file:
        file.units = ["metre"]
    for path in (tmp_path / "export.tif", write(tmp_path / "site_dsm.tif", heights(small_survey, 35))):
        with pytest.raises(RasterError, match="elevation model"):
            open_thermal([path])


def test_thermal_band_of_a_multispectral_file_is_found_by_its_name(tmp_path, small_survey):
    bands = np.random.default_rng(0).random((6, *small_survey.celsius.shape), np.float32)
    bands[5] = small_survey.celsius
    with rasterio.open(write(tmp_path / "a.tif", bands), "r+") as file:
        file.descriptions = ("Blue", "Green", "Red", "Red edge", "NIR", "LWIR")
    np.testing.assert_array_equal(values_of(open_thermal([tmp_path / "a.tif"])[0]), small_survey.celsius)


def test_real_frames_get_temperatures_only_where_they_can_be_true(reference_data):
    folder = reference_data / "yardstick" / "radiometric"
    for site, celsius in (("kurnool_celsius", True), ("telangana_uncalibrated", False)):
        paths = sorted((folder / site).glob("*.tif"))
        assert {open_thermal([path])[0].celsius for path in paths} == {celsius}
        panels = inspect_plant(paths[0])
        labelled = len(json.loads(paths[0].with_suffix(".labels.json").read_text())["modules"])
        assert panels["thermal_class"].notna().sum() >= 0.9 * labelled
        assert (
            panels["t_mean_c"].between(25, 45).sum() >= 0.9 * labelled if celsius else panels["t_mean_c"].isna().all()
        )

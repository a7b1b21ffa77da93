from dataclasses import replace

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from surveyed import assessed, findings_of, flown, true_modules, with_fault

from pv_gis.errors import OptionError
from pv_gis.raster.source import open_thermal
from pv_gis.simulate.plant import make_plant
from pv_gis.thermal.module_crops import quantile_of_rows
from pv_gis.thermal.standard import PATTERNS, SHIPPED

AREAS = ["substring", "patchwork", "warm_module", "warm_string"]


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    plant = make_plant(480, seed=3, angles_deg=(20,), cols=20, fault_share=0, drift_k=2)
    for table, (pattern, delta_t_k) in enumerate(zip(PATTERNS, (25, 18, 4, 4, 3.5, 5, 7), strict=True), 1):
        columns = (plant.col > 0) if pattern == "warm_string" else np.isin(plant.col, (1, 8, 15))
        plant = with_fault(plant, (plant.table == table) & (plant.tier == 1 + table % 2) & columns, pattern, delta_t_k)
    return plant, flown(plant, tmp_path_factory.mktemp("faulty") / "thermal.tif", gsd_m=0.03)


def test_every_pattern_is_named_and_areas_are_within_half_a_kelvin(faulty):
    plant, rasters = faulty
    table, _ = assessed(rasters, true_modules(plant))
    assert table["thermal_class"].tolist() == plant.thermal_class.tolist()
    error = (table["delta_t_k"] - plant.delta_t_k).abs()
    assert error[np.isin(plant.thermal_class, AREAS)].max() <= 0.5
    assert error.max() <= 1.5
    assert (table["thermal_cause"].notna() == (plant.thermal_class != "normal")).all()


def test_temperatures_are_those_of_the_pixels_inside_the_frame(faulty):
    from rasterio.mask import mask
    from shapely import Polygon

    plant, rasters = faulty
    table, _ = assessed(rasters, true_modules(plant))
    with rasterio.open(rasters[0].path) as raster:
        for row in [*np.flatnonzero(plant.thermal_class == "hot_spot"), 470]:
            pixels = mask(raster, [Polygon(plant.corners[row]).buffer(-0.07)], crop=True, filled=False)[0]
            assert table["t_mean_c"][row] == pytest.approx(pixels.mean(), abs=0.15)
            assert table["t_max_c"][row] == pytest.approx(pixels.max(), abs=0.3)


@pytest.mark.parametrize(("gain", "offset"), [(0.01, 0), (300, 9000)])
def test_raster_without_temperatures_gives_patterns_and_no_numbers(faulty, tmp_path, gain, offset):
    plant, rasters = faulty
    with rasterio.open(rasters[0].path) as source, rasterio.open(tmp_path / "a.tif", "w", **source.profile) as copy:
        copy.write(source.read() * gain + offset)
    table, _ = assessed(open_thermal([tmp_path / "a.tif"], "white-hot"), true_modules(plant), irradiance=800)
    assert table["thermal_class"].tolist() == plant.thermal_class.tolist()
    assert table[["t_mean_c", "t_max_c", "delta_t_k", "delta_t_norm_k"]].isna().all(axis=None)


def test_delta_t_is_normalised_by_the_standards_exponents(faulty):
    plant, rasters = faulty
    table, notes = assessed(rasters, true_modules(plant), irradiance=500)
    ratio = (table["delta_t_norm_k"] / table["delta_t_k"]).groupby(plant.thermal_class).median()
    assert ratio[["warm_string", "hot_spot", "junction_box"]].tolist() == pytest.approx([2, 2, 2**1.6], abs=0.01)
    assert not table["good_view"].any()
    assert any("500 W/m², is below the standard's 600" in note for note in notes)


def test_own_table_replaces_the_thresholds(faulty, tmp_path):
    plant, rasters = faulty
    own = tmp_path / "own.toml"
    own.write_text(SHIPPED.read_text("utf-8").replace('"substring", from_k = 2', '"substring", from_k = 5'), "utf-8")
    table, _ = assessed(rasters, true_modules(plant), standard=own)
    assert set(table["thermal_class"]) == {"normal", *PATTERNS} - {"substring"}


def test_healthy_plant_with_glint_drift_and_steps_has_no_findings(tmp_path):
    plant = make_plant(1200, seed=11, angles_deg=(0, 40), fault_share=0, glints=0.01, drift_k=2, step_k=1.5)
    rasters = flown(plant, tmp_path / "thermal.tif")
    table, _ = assessed(rasters, true_modules(plant))
    assert table["thermal_class"].isin(PATTERNS).sum() <= 1
    glint = table["thermal_class"] == "glint"
    assert glint[table["t_max_c"] - table["t_mean_c"].rolling(9, 1, True).median() > 10].mean() > 0.9
    assert not table["good_view"][glint].any()


@pytest.mark.parametrize("tables", [100, 56])
def test_forty_adjacent_warm_tables_are_one_finding(tmp_path, tables):
    plant = make_plant(16 * tables, seed=5, cols=8, fault_share=0, drift_k=2, step_k=0.7, glints=0.003)
    plant = with_fault(plant, (plant.table > 8) & (plant.table <= 48), "warm_string", 4)
    found = findings_of(plant, flown(plant, tmp_path / "thermal.tif"))
    assert found["tables"].tolist() == [40]
    assert found["modules"][0] == pytest.approx(640, abs=6)
    assert found["delta_t_k"][0] == pytest.approx(4, abs=0.5)


def test_step_between_rows_that_the_ground_shares_is_no_fault(tmp_path):
    plant = make_plant(480, seed=2, cols=12, fault_share=0)
    path = flown(plant, tmp_path / "thermal.tif")[0].path
    rows = np.unique(plant.corners[..., 1].round(2))
    with rasterio.open(path, "r+") as raster:
        values = raster.read(1)
        values[: raster.index(plant.bounds[0], rows[-7:-5].mean())[0]] += 4
        raster.write(values, 1)
    table, _ = assessed(open_thermal([path]), true_modules(plant))
    assert np.ptp(table["t_mean_c"]) > 4
    assert set(table["thermal_class"]) == {"normal"}


def test_flight_blocks_are_never_compared_and_have_their_own_irradiance(tmp_path):
    plant = make_plant(320, seed=4, cols=20, fault_share=0)
    later = plant.col > 14
    plant = with_fault(plant, (plant.table == 3) & (plant.tier == 1) & np.isin(plant.col, (5, 17)), "warm_module", 4)
    warmer = replace(plant, look=replace(plant.look, module_c=51))
    rasters = flown(plant, tmp_path / "a.tif") + flown(warmer, tmp_path / "b.tif")
    modules = replace(true_modules(plant), block=later.astype(np.int32))
    table, _ = assessed(rasters, modules, irradiance=(1000, 800))
    assert table["thermal_class"].tolist() == plant.thermal_class.tolist()
    assert table["delta_t_norm_k"][plant.delta_t_k > 0].tolist() == pytest.approx([4, 5], abs=0.5)
    with pytest.raises(OptionError, match="3 values for 2"):
        assessed(rasters, modules, irradiance=(700, 800, 900))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_few_modules_or_none_in_the_raster_are_a_result(faulty, count):
    plant, rasters = faulty
    modules = true_modules(plant[len(plant) - count :])
    table, _ = assessed(rasters, modules)
    assert table["thermal_class"].dropna().tolist() == ["normal"] * count * (count > 1)
    assert table["delta_t_k"].isna().all() == (count < 2)
    table, _ = assessed(rasters, replace(modules, corners=modules.corners + 1000))
    assert table["thermal_note"].tolist() == ["outside the raster, wholly or in part"] * count
    assert table[["t_mean_c", "t_max_c", "thermal_class"]].isna().all(axis=None)


@pytest.mark.filterwarnings("ignore:All-NaN")
@given(arrays(float, (4, 7), elements=st.just(np.nan) | st.floats(-50, 50)), st.floats(0, 1))
def test_quantiles_are_numpys(values, share):
    expected = np.nanquantile(values, share, 1, method="midpoint")
    np.testing.assert_allclose(quantile_of_rows(values, share), expected, 0, 1e-9)

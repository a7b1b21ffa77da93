"""Tables that are fitted as wholes, and areas that are left unmapped, on simulated plants whose seams fade."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st

from pv_gis.detectors import classical, net
from pv_gis.evaluate import score
from pv_gis.geometry.modules import DETECTED, INFERRED, Modules
from pv_gis.layout.address import address
from pv_gis.layout.columns import MIN_SIGNIFICANCE
from pv_gis.layout.detection import detect_modules
from pv_gis.layout.evidence import Evidence
from pv_gis.layout.find import find_modules
from pv_gis.layout.grid import apply_grid
from pv_gis.layout.seams import place_seams, seam_profiles, seam_slant, significance
from pv_gis.layout.strays import without_overhanging
from pv_gis.layout.table_map import EVEN, SATURATED, MapPart, TableMap
from pv_gis.layout.unmapped import without_aisles
from pv_gis.layout.unrolled import Unrolled, table_spans
from pv_gis.raster.source import open_thermal
from pv_gis.raster.tiles import Tile
from pv_gis.simulate.appearance import Look
from pv_gis.simulate.canvas import View, rotation
from pv_gis.simulate.files import write_thermal
from pv_gis.simulate.plant import ORIGIN, Mounting, furnish
from pv_gis.simulate.scenes import random_scene
from pv_gis.work import Work, start_work

GSD_M = 0.05
PITCH_PX = 17.3


def plant_of(rows=4, per_row=1, angle=0.3, mounting=None, **look):
    mounting = mounting or Mounting(tiers=2, cols=18, table_gap_m=0.55, row_gap_m=4.5)
    starts = np.indices((per_row, rows)).reshape(2, -1).T * mounting.pitch_m * (1, -1)
    corners, addresses = mounting.corners(starts)
    return furnish(corners @ rotation(angle).T + ORIGIN, addresses, Look(**look), 1, 0)


def faded(plant, path, chosen, seam_share=0.0):
    """The plant's raster, with only a share of the contrast left within the chosen modules."""
    with rasterio.open(write_thermal(plant, path, GSD_M), "r+") as file:
        image = file.read(1)
        mask = View(file.bounds.left, file.bounds.top, GSD_M, image.shape).mask(plant.corners[chosen]) > 0
        level = np.median(image[mask])
        image[mask] = level + seam_share * (image[mask] - level) + np.random.default_rng(0).normal(0, 0.03, mask.sum())
        file.write(image, 1)
    return open_thermal([path])[0]


def f1(corners, truth):
    return score(shapely.polygons(corners), shapely.polygons(truth)).f1


def table_sizes(modules):
    return np.bincount(address(modules).table)[1:].tolist()


def noisy_table(rng, columns, seam_depth, slant=0.0):
    """An unrolled table with noise of 1, and cold seams at every PITCH_PX."""
    along, across = np.indices((round(columns * PITCH_PX), 60))
    phase = (along + 0.5 - slant * (across - 29.5) + PITCH_PX / 2) % PITCH_PX - PITCH_PX / 2
    return (30 + rng.normal(size=along.shape) - seam_depth * np.exp(-0.5 * phase**2)).astype("f4")


def seams_of(table, pitch_px):
    length = len(table)
    return place_seams(seam_profiles(table, pitch_px), np.zeros(length), np.full(length, pitch_px), (True, True))


@given(
    seed=st.integers(0, 999), columns=st.integers(15, 40), error=st.floats(0.97, 1.03), sign=st.sampled_from([1, -1])
)
def test_seams_below_the_noise_are_found_by_pooling(seed, columns, error, sign):
    seams = seams_of(noisy_table(np.random.default_rng(seed), columns, 0.7 * sign), PITCH_PX * error)
    assert seams.at_px + 0.5 == pytest.approx(np.arange(columns + 1) * PITCH_PX, abs=2.5)
    assert significance(seams.strength) > MIN_SIGNIFICANCE


@given(seed=st.integers(0, 999), columns=st.integers(4, 40), blur_px=st.floats(0.1, 3))
def test_noise_has_no_significant_seams(seed, columns, blur_px):
    noise = cv2.GaussianBlur(noisy_table(np.random.default_rng(seed), columns, 0), (0, 0), blur_px)
    assert significance(seams_of(noise, PITCH_PX).strength) < MIN_SIGNIFICANCE


@given(seed=st.integers(0, 999), slant=st.floats(-0.15, 0.15))
def test_the_slant_of_faint_seams_is_measured(seed, slant):
    table = noisy_table(np.random.default_rng(seed), 20, 1.0, slant)
    assert np.median(seam_slant(table, PITCH_PX)) == pytest.approx(slant, abs=0.03)


@given(seed=st.integers(0, 999), cut=st.integers(1, 11), west=st.integers(-4, 8), south=st.integers(-4, 4))
def test_the_table_map_reads_the_same_however_it_was_cut(seed, cut, west, south):
    levels = np.random.default_rng(seed).integers(0, 17, (32, 48))
    whole = Tile((levels / 16).astype("f4"), levels >= 0, 4, (0, 8))
    marks = EVEN * (levels > 9) + SATURATED * (levels % 2)
    table_map = TableMap((MapPart.cut(whole, marks, (0, 0, cut, 8)), MapPart.cut(whole, marks, (cut, 0, 12, 8))))
    window = np.s_[(6 - south) * 4 : (12 - south) * 4, (west + 4) * 4 : (west + 10) * 4]
    read, read_marks = table_map.read((west, south, west + 6, south + 6))
    assert np.array_equal(read.values, np.pad(whole.values, 16)[window])
    assert np.array_equal(read_marks, np.pad(marks, 16)[window])
    assert np.array_equal(read.valid, np.pad(whole.valid, 16)[window])


def test_the_edge_of_a_caption_is_not_taken_for_a_tables_end():
    rng = np.random.default_rng(0)
    ground, table = rng.normal(10, 1, (30, 60)), rng.normal(30, 0.2, (150, 60))
    values = np.vstack([ground, table, rng.choice([0, 50], (30, 60))])
    on_table = np.pad(np.ones_like(table), ((30, 30), (0, 0)))
    unrolled = Unrolled(np.arange(210) / 16, np.linspace(-0.5, 0.5, 60), values, on_table, on_table, ground_grain=1.1)
    (span,) = table_spans(unrolled, tiers=2)
    assert span.ends_in_the_open == (True, False)


@pytest.fixture(scope="module")
def partly_blank(tmp_path_factory):
    """Of eight tables, two have no seams at all and one has none in its eastern two thirds."""
    plant = plant_of(per_row=2)
    blank = np.isin(plant.table, (3, 7)) | ((plant.table == 1) & (plant.col > 6))
    return plant, faded(plant, tmp_path_factory.mktemp("blank") / "thermal.tif", blank)


@pytest.mark.parametrize("method", [net, classical])
def test_tables_without_seams_get_the_shape_of_the_plants_others(partly_blank, method):
    plant, raster = partly_blank
    found = find_modules(raster, method.load(None), Work())
    assert f1(found.modules.corners, plant.corners) == 1
    assert table_sizes(found.modules) == [36] * 8
    assert not len(found.unmapped)


def test_fitted_tables_do_not_depend_on_tiles_or_workers(partly_blank):
    _, raster = partly_blank
    alone = find_modules(raster, net.load(None), Work(), 2048)
    with start_work(workers=3) as work:
        tiled = find_modules(raster, net.load(None), work, 256)
    np.testing.assert_allclose(address(tiled.modules).corners, address(alone.modules).corners, atol=0.002, rtol=0)


def test_a_slip_of_one_column_is_repaired(tmp_path):
    plant = plant_of(angle=0)
    raster, detector = open_thermal([write_thermal(plant, tmp_path / "thermal.tif", GSD_M)])[0], net.load(None)
    slipped = (plant.table == 2) & (plant.col > 5) & (plant.col <= 11)
    five_for_six = Mounting((1.02 * 6 / 5, 1.8), 2, 5).corners(plant.corners[slipped][:1, 0])[0]
    detections = Modules.concatenate([Modules.of(plant.corners[~slipped], 0.95), Modules.of(five_for_six, 0.7)])
    modules = apply_grid(detections, detect_modules(raster, detector, Work()).table_map, raster, detector, Work())
    assert f1(modules.corners, plant.corners) == 1


def test_a_gap_in_a_faint_table_stays_a_gap(tmp_path):
    whole = plant_of()
    plant = whole[~((whole.table == 2) & (whole.tier == 1) & np.isin(whole.col, (9, 14)))]
    raster = faded(plant, tmp_path / "thermal.tif", plant.table == 2, seam_share=0.02)
    assert f1(find_modules(raster, net.load(None), Work()).modules.corners, plant.corners) == 1


@pytest.mark.parametrize("scale", [0.7, 1.3])
def test_a_pixel_size_that_is_30_percent_off_still_gives_the_modules(tmp_path, scale):
    plant = plant_of(rows=2, mounting=Mounting((1.1, 2.1), 2, 12))
    with rasterio.open(write_thermal(plant, tmp_path / "thermal.tif", GSD_M)) as file:
        grey = np.interp(np.nan_to_num(file.read(1), nan=30), [25, 50], [0, 255]).astype(np.uint8)
    cv2.imwrite(str(tmp_path / "picture.png"), grey)
    [raster] = open_thermal([tmp_path / "picture.png"], gsd=GSD_M * scale)
    assert table_sizes(find_modules(raster, net.load(None), Work()).modules) == [24, 24]


@pytest.mark.parametrize("method", [net, classical])
def test_a_plant_without_any_seam_is_unmapped_and_its_ground_is_not(tmp_path, method):
    plant = plant_of()
    found = find_modules(faded(plant, tmp_path / "thermal.tif", plant.table > 0), method.load(None), Work())
    unmapped, tables = shapely.union_all(found.unmapped), shapely.union_all(shapely.polygons(plant.corners))
    assert not len(found.modules)
    assert (unmapped & tables).area > 0.9 * tables.area
    assert (unmapped - tables.buffer(0.6)).area < 0.01 * found.footprint.area


def test_faint_tables_are_not_joined_across_half_a_metre_of_dark_gap(tmp_path):
    plant = plant_of(per_row=2, mounting=Mounting(tiers=2, cols=14, table_gap_m=0.5, row_gap_m=4), blur_px=1.5)
    raster = faded(plant, tmp_path / "thermal.tif", np.isin(plant.table, (2, 6)), seam_share=0.03)
    assert table_sizes(find_modules(raster, net.load(None), Work()).modules) == [28] * 8


def test_an_array_of_three_modules_is_found_on_its_own(tmp_path):
    plant = plant_of(rows=1, mounting=Mounting(tiers=1, cols=3))
    raster = open_thermal([write_thermal(plant, tmp_path / "thermal.tif", GSD_M)])[0]
    assert f1(find_modules(raster, net.load(None), Work()).modules.corners, plant.corners) == 1


@given(seed=st.integers(0, 9999))
def test_any_scene_gives_finite_outlines_and_valid_areas(tmp_path_factory, seed):
    scene, path = random_scene(np.random.default_rng(seed), 256, 16), tmp_path_factory.mktemp("any") / "thermal.tif"
    place = rasterio.transform.from_origin(*ORIGIN, 1 / 16, 1 / 16)
    with rasterio.open(path, "w", "GTiff", 256, 256, 1, "EPSG:32633", place, "float32", np.nan) as file:
        file.write(np.where(scene.valid, scene.image, np.nan), 1)
    found = find_modules(open_thermal([path], "white-hot")[0], net.load(None), Work())
    assert np.isfinite(found.modules.corners).all()
    assert shapely.is_valid(shapely.polygons(found.modules.corners)).all()
    assert shapely.is_valid(found.unmapped).all()


def painted(plant, path, chosen, level_c):
    """The plant's raster, with the chosen modules at one temperature, seams and all."""
    with rasterio.open(write_thermal(plant, path, GSD_M), "r+") as file:
        image = file.read(1)
        image[View(file.bounds.left, file.bounds.top, GSD_M, image.shape).mask(plant.corners[chosen]) > 0] = level_c
        file.write(image, 1)
    return open_thermal([path])[0]


@pytest.mark.parametrize(
    ("tiers", "first_col"), [((1,), 8), ((2,), 1), ((3,), 1), ((1, 2, 3), 12)], ids=["half", "middle", "outer", "end"]
)
def test_a_string_that_saturates_the_image_is_not_lost(tmp_path, tiers, first_col):
    plant = plant_of(mounting=Mounting((1.8, 1.0), tiers=3, cols=18, row_gap_m=4.5))
    hot = (plant.table == 2) & np.isin(plant.tier, tiers) & (plant.col >= first_col)
    raster = painted(plant, tmp_path / "thermal.tif", hot, plant.look.module_c + 15)
    assert f1(find_modules(raster, net.load(None), Work()).modules.corners, plant.corners) == 1


@pytest.mark.parametrize("angle", [0, 0.3, 1.2])
def test_whole_tables_that_saturate_the_image_are_mapped_whatever_the_tiles(tmp_path, angle):
    plant = plant_of(per_row=2, angle=angle)
    raster = painted(plant, tmp_path / "thermal.tif", np.isin(plant.table, (1, 6)), plant.look.module_c + 15)
    whole, tiled = (address(find_modules(raster, net.load(None), Work(), size).modules) for size in (2048, 256))
    assert f1(whole.corners, plant.corners) == 1
    np.testing.assert_allclose(tiled.corners, whole.corners, atol=0.002, rtol=0)


@pytest.mark.parametrize("hot_tables", [(2,), (1, 2, 3, 4)], ids=["of_an_odd_length", "all"])
def test_saturated_tables_that_cannot_be_divided_are_unmapped(tmp_path, hot_tables):
    whole = plant_of()
    plant = whole[(whole.table != 2) | (whole.col <= 13)]
    hot = np.isin(plant.table, hot_tables)
    found = find_modules(
        painted(plant, tmp_path / "thermal.tif", hot, plant.look.module_c + 15), net.load(None), Work()
    )
    hot_area = shapely.union_all(shapely.polygons(plant.corners[hot]))
    assert (shapely.union_all(found.unmapped) & hot_area).area > 0.9 * hot_area.area


def test_a_saturated_road_of_another_width_is_no_table(tmp_path):
    plant, path = plant_of(angle=0), tmp_path / "thermal.tif"
    with rasterio.open(write_thermal(plant, path, GSD_M), "r+") as file:
        image = file.read(1)
        image[20:60, 40:-40] = plant.look.module_c + 15
        file.write(image, 1)
    found = find_modules(open_thermal([path])[0], net.load(None), Work())
    assert f1(found.modules.corners, plant.corners) == 1
    assert not len(found.unmapped)


@pytest.mark.parametrize("row_gap_m", [4.5, 1.8])
def test_hot_ground_in_a_tables_notch_is_no_string(tmp_path, row_gap_m):
    whole = plant_of(mounting=Mounting(tiers=2, cols=18, row_gap_m=row_gap_m), ground_c=Look().module_c + 10)
    plant = whole[~((whole.table == 2) & (whole.tier == 2) & (whole.col > 10))]
    raster = open_thermal([write_thermal(plant, tmp_path / "thermal.tif", GSD_M)])[0]
    assert f1(find_modules(raster, net.load(None), Work()).modules.corners, plant.corners) == 1


def test_cool_ground_between_frames_is_a_gap_even_if_it_was_detected(tmp_path):
    plant, detector = plant_of(mounting=Mounting((1.8, 1.0), tiers=3, cols=18, row_gap_m=4.5)), net.load(None)
    missing = np.isin(plant.col, (4, 9, 14)) & (plant.tier == 1 + plant.table % 3)
    raster = painted(plant, tmp_path / "thermal.tif", missing, plant.look.ground_c)
    detections = Modules.of(plant.corners, np.where(missing, 0.88, 0.96))
    modules = apply_grid(detections, detect_modules(raster, detector, Work()).table_map, raster, detector, Work())
    assert f1(modules.corners, plant.corners[~missing]) == 1


def test_an_inferred_module_that_hangs_over_its_tables_edge_is_dropped(tmp_path):
    plant, detector = plant_of(rows=1, angle=0, mounting=Mounting((1.0, 2.0), tiers=2, cols=18)), net.load(None)
    raster = open_thermal([write_thermal(plant, tmp_path / "thermal.tif", GSD_M)])[0]
    evidence = Evidence.of(raster, detector, detect_modules(raster, detector, Work()).table_map)
    tier_step = plant.corners[plant.tier == 2].mean(axis=(0, 1)) - plant.corners[plant.tier == 1].mean(axis=(0, 1))
    # The outlines of the last columns are half a module out, and the table lacks its first module.
    drift = np.clip((plant.col - 6) / 20, 0, 0.55)[:, None, None] * tier_step
    is_inferred = np.isin(plant.col, (3, 17)) & (plant.tier == 2)
    modules = replace(Modules.of(plant.corners + drift, 0.95), origin=np.where(is_inferred, INFERRED, DETECTED))
    kept = without_overhanging(modules[1:], evidence)
    assert np.array_equal(kept.corners, modules[~(is_inferred & (plant.col == 17))].corners[1:])


def test_sure_outlines_that_slipped_yield_to_the_plants_usual_table(tmp_path):
    plant = plant_of(rows=10, angle=0)
    raster, detector = open_thermal([write_thermal(plant, tmp_path / "thermal.tif", GSD_M)])[0], net.load(None)
    slipped = (plant.table == 2) & (plant.tier == 1) & np.isin(plant.col, (8, 9))
    halfway = plant.corners[slipped].mean(axis=0, keepdims=True)
    detections = Modules.of(np.concatenate([plant.corners[~slipped], halfway]), 0.95)
    modules = apply_grid(detections, detect_modules(raster, detector, Work()).table_map, raster, detector, Work())
    assert f1(modules.corners, plant.corners) == 1


def test_modules_too_small_for_the_net_are_found_by_zooming_whatever_the_tiles(tmp_path):
    plant = plant_of(mounting=Mounting((0.5, 0.95), tiers=3, cols=24, row_gap_m=2))
    raster = open_thermal([write_thermal(plant, tmp_path / "thermal.tif", 0.03)])[0]
    whole, tiled = (address(find_modules(raster, net.load(None), Work(), size).modules) for size in (2048, 256))
    assert f1(whole.corners, plant.corners) == 1
    np.testing.assert_allclose(tiled.corners, whole.corners, atol=0.002, rtol=0)


def test_an_area_between_rows_is_not_unmapped_and_a_missing_row_is():
    plant = plant_of(angle=0)
    west, south, east, north = shapely.total_bounds(shapely.polygons(plant.corners[plant.table == 4]))
    row, aisle = shapely.box(west, south, east, north), shapely.box(west, north + 0.5, east, north + 4)
    assert without_aisles(np.array([row, aisle]), Modules.of(plant.corners[plant.table < 4])).tolist() == [row]

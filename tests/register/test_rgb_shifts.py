import json

import numpy as np
import pytest
import shapely
from plain_layouts import BLUE_ON_GRASS, around, draw_rgb, regular, within

from pv_gis.alignment.rgb_shifts import AMBIGUOUS, NOT_COVERED, NOT_FOUND, rgb_shifts
from pv_gis.geometry.modules import Modules
from pv_gis.layout.address import locate
from pv_gis.raster.footprint import read_footprint
from pv_gis.raster.source import open_rgb, open_thermal
from pv_gis.work import Work

SHIFT_M = np.array([3.1, -3.6])
LOOKS = {
    "blue on grass": BLUE_ON_GRASS,
    "all black on sand, with black shadows": {"module": (25, 25, 30), "ground": (200, 180, 140), "frame": (32, 32, 35)},
    "grey on gravel": {"module": (116, 120, 134), "ground": (128, 122, 112), "frame": (170, 170, 170)},
    "in glare": {"module": (220, 225, 235), "ground": (90, 115, 60), "frame": (120, 120, 120)},
}


def shifts_of(corners, *rasters):
    return rgb_shifts(rasters, locate(Modules.of(corners)), around(corners), Work())


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("mounting", [{}, {"angle_deg": 40, "tiers": 1, "row_gap_m": 2.2}], ids=["tables", "trackers"])
def test_a_turned_and_shifted_raster_is_aligned_whatever_the_plant_looks_like(tmp_path, look, mounting):
    corners = regular(**mounting)
    shown = corners + SHIFT_M + (corners - corners.mean(axis=(0, 1))) @ np.array([[0.005, 0.008], [-0.008, 0.005]])
    found = shifts_of(corners, draw_rgb(tmp_path / "rgb.tif", shown, around(shown), **LOOKS[look]))
    assert np.linalg.norm(found.shift_m - (shown - corners).mean(axis=1), axis=1).max() < 0.15
    assert (found.raster == 0).all()


def test_each_table_gets_its_own_shift_and_one_that_is_not_shown_gets_none(tmp_path):
    corners, own_m = regular(), np.random.default_rng(0).uniform(-0.15, 0.15, (12, 2)).repeat(40, axis=0)
    shown = (corners + SHIFT_M + own_m[:, None])[:-40]
    found = shifts_of(corners, draw_rgb(tmp_path / "rgb.tif", shown, around(corners, 10), **BLUE_ON_GRASS))
    assert np.abs(found.shift_m - SHIFT_M - own_m)[:-40].max() < 0.07
    assert found.note.tolist() == [None] * 440 + [NOT_FOUND] * 40


@pytest.mark.parametrize("shift_m", [(1, -13), (0, 20), (-13, 2), (19, 0)])
def test_a_raster_out_of_reach_is_followed_or_left_unaligned(tmp_path, shift_m):
    corners = regular()
    raster = draw_rgb(tmp_path / "rgb.tif", corners + shift_m, around(corners, 26), **BLUE_ON_GRASS, gsd_m=0.08)
    found = shifts_of(corners, raster)
    assert (np.abs(found.shift_m - shift_m)[found.raster == 0] < 0.15).all()


def test_grass_aligns_nothing(tmp_path):
    corners = regular()
    found = shifts_of(corners, draw_rgb(tmp_path / "rgb.tif", corners[:0], around(corners, 12), **BLUE_ON_GRASS))
    assert set(found.note) == {NOT_FOUND}
    assert np.isnan(found.shift_m).all()


def test_a_raster_at_20_cm_is_called_too_coarse(tmp_path):
    corners = regular()
    found = shifts_of(corners, draw_rgb(tmp_path / "rgb.tif", corners, around(corners), **BLUE_ON_GRASS, gsd_m=0.2))
    assert all("too coarse at 20 cm" in note for note in found.note)
    assert (found.raster == -1).all()


def test_a_band_of_equal_rows_is_not_guessed(tmp_path):
    corners = regular(rows=12)
    west, south, east, north = around(corners).bounds
    band = shapely.box(west, south + 25, east, north - 25)
    found = shifts_of(corners, draw_rgb(tmp_path / "rgb.tif", corners + SHIFT_M, band, **BLUE_ON_GRASS))
    assert set(found.note) == {AMBIGUOUS, NOT_COVERED}


def test_each_module_takes_a_raster_that_covers_it(tmp_path):
    corners = regular(per_row=3)
    west, south, east, north = around(corners, 10).bounds
    boxes = [shapely.box(west, south, west + 35, north), shapely.box(east - 35, south, east, north)]
    moves_m = [SHIFT_M, -SHIFT_M / 2]
    rasters = [draw_rgb(tmp_path / f"{n}.tif", corners + moves_m[n], boxes[n], **BLUE_ON_GRASS) for n in (0, 1)]
    found = shifts_of(corners, *rasters)
    for index, (box, move_m) in enumerate(zip(boxes, moves_m, strict=True)):
        rows = within(box, corners + move_m)
        assert (found.raster[rows] == index).all()
        assert np.abs(found.shift_m[rows] - move_m).max() < 0.1
    assert set(found.note[found.raster < 0]) == {NOT_COVERED}


def test_the_real_mosaic_is_aligned_from_five_metres_off(reference_data):
    folder = reference_data / "yardstick" / "mosaic"
    thermal = open_thermal([folder / "thermal.tif"])
    labels = json.loads((folder / "thermal.labels.json").read_text())["modules"]
    modules = locate(Modules.of(thermal[0].to_metres([module["quad"] for module in labels])))
    rgb = open_rgb([folder / "rgb.tif"], thermal)[0].shifted(*SHIFT_M)
    found = rgb_shifts([rgb], modules, read_footprint(thermal[0], Work()), Work())
    # The two rasters are themselves up to 15 cm apart.
    assert np.linalg.norm(found.shift_m - SHIFT_M, axis=1).max() < 0.3

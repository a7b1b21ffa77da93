"""The grid step and addresses, on outlines whose true lattice is known."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from pv_gis.detectors import net
from pv_gis.evaluate import match, score
from pv_gis.geometry.lattice import fit_lattice, snap
from pv_gis.geometry.modules import INFERRED, Modules, outlines, sides
from pv_gis.geometry.overlaps import best_of_clashing
from pv_gis.layout.address import address, locate
from pv_gis.layout.detection import detect_modules
from pv_gis.layout.find import find_modules
from pv_gis.layout.grid import apply_grid
from pv_gis.layout.outliers import without_outliers
from pv_gis.raster.source import open_thermal
from pv_gis.simulate.appearance import Look
from pv_gis.simulate.canvas import rotation
from pv_gis.simulate.files import write_thermal
from pv_gis.simulate.plant import ORIGIN, Mounting, furnish, make_plant
from pv_gis.work import Work

seeds = st.integers(0, 2**16)


def scrambled(corners, rng, noise_m=0.0):
    """As a detector gives them: in any order, from any corner, either way round."""
    order = rng.permutation(len(corners))
    turns = (rng.integers(4, size=(len(corners), 1)) + np.arange(4) * rng.choice([-1, 1], (len(corners), 1))) % 4
    corners = np.take_along_axis(corners[order], turns[..., None], axis=1)
    return corners + rng.normal(0, noise_m, corners.shape), order


def mean_iou(corners, truth):
    return score(shapely.polygons(corners), shapely.polygons(truth)).iou


@given(seed=seeds, angle=st.floats(-45, 45), tiers=st.integers(1, 4))
def test_addresses_are_those_a_technician_counts(seed, angle, tiers):
    plant = make_plant(tiers * 16 * 14, seed, (angle,), tiers=tiers, cols=16)
    corners, order = scrambled(plant.corners, np.random.default_rng(seed), 0.015)
    found = locate(Modules.of(corners))
    for name in ("table", "tier", "col"):
        assert getattr(found, name).tolist() == getattr(plant, name)[order].tolist()
    assert np.abs(found.corners - plant.corners[order]).max() < 0.1


def test_rows_that_run_north_to_south_count_from_the_north_west():
    plant = make_plant(240, 1, (90,), tiers=2, cols=20)
    found = address(Modules.of(plant.corners))
    first = found[found.table == 1]
    assert first.centres[0, 0] == pytest.approx(found.centres[:, 0].min())
    assert (np.diff(first.centres[:20, 1]) < 0).all()
    assert (first.centres[20:, 0] > first.centres[:20, 0]).all()


def test_a_gap_in_a_table_keeps_its_number():
    plant = make_plant(60, 2, tiers=3, cols=20)
    plant = plant[~((plant.tier < 3) & np.isin(plant.col, (1, 7, 8)))]
    found = locate(Modules.of(plant.corners))
    assert (found.tier.tolist(), found.col.tolist()) == (plant.tier.tolist(), plant.col.tolist())


def test_a_table_that_bends_over_a_slope_stays_one_table():
    plant = make_plant(300, 3, tiers=3, cols=100)
    corners = plant.corners - ORIGIN
    corners[..., 1] += 1.5 * np.sin(corners[..., 0] / 12)
    found = locate(Modules.of(corners))
    assert set(found.table) == {1}
    assert found.col.tolist() == plant.col.tolist()


@given(seed=seeds)
def test_any_outlines_get_distinct_addresses(seed):
    rng = np.random.default_rng(seed)
    corners = make_plant(80, seed).corners
    corners = corners[rng.integers(80, size=100)] + rng.normal(0, rng.choice([0, 0.1, 0.3]), (100, 1, 2))
    found = address(Modules.of(corners))
    assert len(set(zip(found.table, found.tier, found.col, strict=True))) == 100
    assert min(found.table.min(), found.tier.min(), found.col.min()) == 1


@given(seed=seeds, angle=st.floats(0, 180))
def test_snapping_tightens_loose_outlines(seed, angle):
    truth = make_plant(120, seed, (angle,)).corners
    rng = np.random.default_rng(seed)
    loose = outlines(truth.mean(axis=1), 0.95 * sides(truth)) + rng.normal(0, 0.03, truth.shape)
    assert mean_iou(snap(fit_lattice(loose))[0], truth) > max(0.94, mean_iou(loose, truth) + 0.04)


@given(angle=st.floats(0, 180))
def test_tightly_packed_modules_are_not_merged_away_at_any_angle(angle):
    corners = make_plant(80, 0, (angle,)).corners
    kept = best_of_clashing(np.concatenate([corners, corners + 0.1]), np.repeat([1.0, 0.5], 80))
    assert kept.tolist() == [True] * 80 + [False] * 80


def test_outliers_go_and_arrays_of_another_size_or_angle_stay():
    framed = Mounting().corners(np.array([[0.0, 0.0]]))[0]
    thin_film = Mounting((1.2, 0.6), 4, 8).corners(np.array([[0.0, 0.0]]))[0] @ rotation(0.6).T + (5, -12)
    half = outlines(np.array([[20.95, -0.9]]), sides(framed[:1]) * [[1], [0.5]])
    kept = without_outliers(Modules.of(np.concatenate([framed, thin_film, half, framed[:1] + 0.2]), 0.95))
    assert np.array_equal(kept.corners, np.concatenate([framed, thin_film]))


def test_the_nearer_of_two_tables_that_touch_in_an_oblique_view_stays():
    far = Mounting((0.9, 1.4), 2, 20).corners(np.array([[0.0, 2.9]]))[0]
    near = Mounting((1.2, 2.1), 2, 14).corners(np.array([[0.0, 0.0]]))[0]
    assert len(without_outliers(Modules.of(np.concatenate([far, near]), 0.95))) == 68


@dataclass(frozen=True)
class Site:
    raster: object
    plant: object
    removed: np.ndarray


@pytest.fixture(scope="module", params=[33.0, 44.0], ids=["cool ground", "ground as warm as the modules"])
def gappy(request, tmp_path_factory):
    """Tables under glint and wires, from which some modules have been taken."""
    whole = make_plant(240, 4, (20,), tiers=3, cols=20, fault_share=0, glints=0.04, wires=3, ground_c=request.param)
    gone = ((whole.tier == 2) & (whole.col == 5)) | ((whole.tier == 1) & np.isin(whole.col, (11, 12, 20)))
    path = write_thermal(whole[~gone], tmp_path_factory.mktemp("gappy") / "thermal.tif", 0.05)
    return Site(open_thermal([path])[0], whole[~gone], whole.corners[gone])


def test_hidden_modules_are_found_and_removed_ones_are_not(gappy):
    found = shapely.polygons(find_modules(gappy.raster, net.load(None), Work()).modules.corners)
    assert score(found, shapely.polygons(gappy.plant.corners)).f1 == 1
    assert score(found, shapely.polygons(gappy.removed)).matched == 0


def test_modules_that_the_detector_missed_are_inferred_and_removed_ones_are_not(gappy):
    detector, plant = net.load(None), gappy.plant
    missed = (np.random.default_rng(0).random(len(plant)) < 0.25) | (plant.col <= 2)
    table_map = detect_modules(gappy.raster, detector, Work()).table_map
    modules = apply_grid(Modules.of(plant.corners[~missed], 0.95), table_map, gappy.raster, detector, Work())
    own, true, _ = match(shapely.polygons(modules.corners), shapely.polygons(plant.corners))
    assert len(own) == len(modules) == len(plant)
    assert (modules.origin[own] == INFERRED)[missed[true]].all()


def test_trackers_thin_film_and_a_roof_with_gaps_in_one_raster(tmp_path):
    fields = [
        (Mounting((1.1, 2.2), 1, 14), [[0, 0], [0, -5.5], [16.2, 0]], 1.5),
        (Mounting((1.2, 0.6), 4, 8), [[0, 0], [0, -4.5]], 0.5),
        (Mounting((1.65, 1.0), 6, 7), [[0, 0]], -0.3),
    ]
    parts = [(*mounting.corners(np.array(starts, float)), angle) for mounting, starts, angle in fields]
    corners = np.concatenate([c @ rotation(a).T + (18 * k, 0) for k, (c, _, a) in enumerate(parts)]) + ORIGIN
    addresses = np.concatenate([a + np.array([10 * k, 0, 0]) for k, (_, a, _) in enumerate(parts)])
    plant = furnish(corners, addresses, Look(), 0, 0.03)
    plant = plant[~((plant.table == 21) & np.isin(plant.tier, (3, 4)) & np.isin(plant.col, (3, 4)))]
    raster = open_thermal([write_thermal(plant, Path(tmp_path, "thermal.tif"), 0.04)])[0]
    found = address(find_modules(raster, net.load(None), Work()).modules)
    assert score(shapely.polygons(found.corners), shapely.polygons(plant.corners)).f1 == 1
    assert sorted(np.bincount(found.table)[1:]) == [14, 14, 14, 32, 32, 38]


def test_a_module_on_a_tile_border_is_reported_by_a_tile(gappy):
    whole, tiled = (detect_modules(gappy.raster, net.load(None), Work(), size).modules for size in (2048, 256))
    assert score(shapely.polygons(tiled.corners), shapely.polygons(whole.corners)).missed == 0
    assert len(without_outliers(tiled)) == len(without_outliers(whole))

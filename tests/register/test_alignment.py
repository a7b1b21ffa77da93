import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from plain_layouts import around, regular, within

from pv_gis.alignment.layouts import align_given, fit_layouts, pair_modules, tilted_like
from pv_gis.alignment.painting import Layout
from pv_gis.errors import AlignmentError
from pv_gis.geometry.modules import GIVEN, Modules
from pv_gis.layout.address import address, locate
from pv_gis.simulate.plant import ORIGIN

shifts = st.tuples(st.floats(-7, 7), st.floats(-7, 7)).map(np.array)


def partners(corners, footprint, others, other_footprint):
    """Each module's row among the others, or None for a refusal."""
    modules = locate(Modules.of(corners))
    fit = fit_layouts(tilted_like(modules, others), footprint, Layout(others, other_footprint))
    expected_m = fit.at(modules.centres)
    partner, _ = pair_modules(tilted_like(modules, others, expected_m), others, expected_m)
    return None if fit.ambiguous else partner.tolist()


def moved(box, shift_m):
    return shapely.affinity.translate(box, *shift_m)


@given(shifts, st.floats(-40, 40), st.integers(1, 3), st.floats(0.5, 1), st.booleans())
def test_every_module_finds_itself_whatever_the_shift_angle_and_tilt(shift_m, angle_deg, tiers, width, flat_first):
    pair = [regular(angle_deg=angle_deg, tiers=tiers, width=share) for share in (1, width)]
    before, now = pair if flat_first else pair[::-1]
    assert partners(now + shift_m, around(now + shift_m), before, around(before)) == list(range(len(now)))


@given(shifts, st.floats(-20, 40), st.floats(-60, 0), st.floats(30, 70), st.floats(20, 50))
def test_a_part_of_a_regular_array_is_matched_rightly_or_refused(shift_m, west, south, width, height):
    whole = regular(rows=10, per_row=3)
    box = shapely.box(*ORIGIN + np.array([west, south]), *ORIGIN + np.array([west + width, south + height]))
    rows = np.flatnonzero(within(box, whole))
    if len(rows):
        assert partners(whole[rows] + shift_m, moved(box, shift_m), whole, around(whole)) in (None, rows.tolist())


@pytest.mark.parametrize("shift_m", [(0, 13), (1, -15), (0, 26), (14, 0), (-21, 6), (30, -20)])
def test_a_layout_out_of_reach_is_refused_and_not_matched_some_rows_wrong(shift_m):
    before = regular(rows=12, per_row=4)
    now = before + shift_m
    for target in (Layout(before, around(before)), Layout(shapely.union_all(shapely.polygons(before)).buffer(0.01))):
        with pytest.raises(AlignmentError, match=rf"{abs(shift_m[0])}\.00 m .* beyond the 12 m"):
            fit_layouts(locate(Modules.of(now)), around(now), target)


@pytest.mark.parametrize("grown", [True, False], ids=["grown", "shrunk"])
@pytest.mark.parametrize("kept", [880, 720], ids=["one row", "three rows"])
def test_rows_that_were_built_or_taken_down_shift_no_id(grown, kept):
    for uneven_m in (0, 0.04):
        large = regular(rows=12) + np.random.default_rng(0).normal(0, uneven_m, (24, 2)).repeat(40, axis=0)[:, None]
        before, now = (large[:kept], large) if grown else (large, large[:kept])
        found = partners(now + 2, around(large + 2), before, around(large))
        assert found == [*range(kept), *[-1] * (len(now) - kept)] or (found is None and not uneven_m)


def test_the_middle_of_a_regular_array_is_refused_until_its_rows_are_uneven():
    whole = regular(rows=12, per_row=3)
    box, shift_m = shapely.box(*ORIGIN + np.array([5, -58]), *ORIGIN + np.array([55, -18])), (1.5, 3)
    rows = np.flatnonzero(within(box, whole))
    assert partners(whole[rows] + shift_m, moved(box, shift_m), whole, around(whole)) is None
    whole += np.random.default_rng(0).normal(0, 0.04, (36, 2)).repeat(40, axis=0)[:, None]
    assert partners(whole[rows] + shift_m, moved(box, shift_m), whole, around(whole)) == rows.tolist()


def test_a_shift_that_changes_by_several_modules_across_the_plant_is_followed():
    before = regular(rows=20, per_row=3, cols=80)
    now = before + (3, -2) + (before - before.mean(axis=(0, 1))) @ np.array([[0.008, 0.008], [-0.008, 0.008]])
    assert np.ptp((now - before)[..., 0]) > 2.5
    assert partners(now, around(now), before, around(before)) == list(range(len(now)))


def test_tables_whose_ends_were_last_seen_at_different_tilts_are_matched():
    flat, steep = (regular(tiers=3, width=width) for width in (1, 0.65))
    register = np.where((np.arange(len(flat)) % 20 < 8)[:, None, None], flat, steep)
    now = regular(tiers=3, width=0.85) + np.array([4.5, -1])
    assert partners(now, around(now), register, around(flat)) == list(range(len(now)))


def test_whole_arrays_match_even_if_neither_flight_saw_beyond_the_last_aisle():
    corners = regular()
    now = corners + np.array([0.5, 6.6])
    assert partners(now, around(now, 2), corners, around(corners, 2)) == list(range(len(now)))


@pytest.mark.parametrize("rows", [slice(None), np.arange(480) % 200 < 160], ids=["whole plant", "without two tables"])
def test_given_modules_are_moved_onto_the_detected_ones(rows):
    true = regular()
    given = Modules.of(true[rows] + (2.5, -3.1), origin=GIVEN)
    aligned, notes = align_given(given, address(Modules.of(true[5:])), around(true))
    assert np.abs(aligned.corners - true[rows]).max() < 0.02
    assert "2.50 m west and 3.10 m north" in notes[0]


@pytest.mark.parametrize("rows", [slice(None), slice(160, 240)], ids=["whole plant", "one row of many"])
def test_given_modules_that_fit_where_they_lie_are_not_touched(rows):
    true = regular()
    given = Modules.of(true[rows] + 0.02, origin=GIVEN)
    aligned, notes = align_given(given, address(Modules.of(true)), around(true))
    assert (aligned.corners == given.corners).all()
    assert not notes

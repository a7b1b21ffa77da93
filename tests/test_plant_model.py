"""What is learnt of a plant from outlines alone, and which tables are believed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pv_gis.geometry.modules import Modules
from pv_gis.layout.belief import believed_tables, clear_tables, fitting_tables
from pv_gis.layout.plant import learn_plant
from pv_gis.layout.tables import group_into_tables
from pv_gis.simulate.canvas import rotation
from pv_gis.simulate.plant import Mounting

FRAMED = Mounting((1.0, 1.8), tiers=2, cols=20, row_gap_m=4.4)
THIN_FILM = Mounting((1.2, 0.6), tiers=4, cols=10, row_gap_m=2.0)


def rows_of(mounting, count, angle=0.0, at=(0.0, 0.0)):
    starts = np.column_stack([np.zeros(count), -mounting.pitch_m[1] * np.arange(count)])
    return mounting.corners(starts)[0] @ rotation(angle).T + at


def plant_of(modules):
    tables = group_into_tables(modules)
    return learn_plant(tables, clear_tables(tables))


def is_believed(corners, confidence, beside):
    tables = group_into_tables(Modules.concatenate([Modules.of(corners, confidence), Modules.of(beside, 0.97)]))
    clear = clear_tables(tables)
    plant = learn_plant(tables, clear)
    fitting = fitting_tables(plant.oriented(tables), clear, plant)
    return believed_tables(tables, clear, fitting)[tables.table[0]]


@given(angle=st.floats(0, 3.14), other_angle=st.floats(0, 3.14), seed=st.integers(0, 99))
def test_each_make_is_learnt_with_its_size_shape_heading_and_row_pitch(angle, other_angle, seed):
    rng = np.random.default_rng(seed)
    corners = np.concatenate([rows_of(FRAMED, 5, angle), rows_of(THIN_FILM, 3, other_angle, (150, 0))])
    plant = plant_of(Modules.of(rng.permutation(corners + rng.normal(0, 0.01, corners.shape)), 0.95))
    for make, mounting, heading in zip(plant.makes, (FRAMED, THIN_FILM), (angle, other_angle), strict=True):
        assert make.step_m == pytest.approx(mounting.module_m, abs=0.02)
        assert (make.tiers, make.lengths) == (mounting.tiers, (mounting.cols,))
        assert make.row_pitch_m == pytest.approx(mounting.pitch_m[1], abs=0.1)
        assert abs(make.direction @ rotation(heading)[:, 0]) > 0.999


def test_doubtful_tables_teach_nothing():
    assert plant_of(Modules.of(rows_of(FRAMED, 4), 0.65)).makes == ()


def test_a_short_piece_runs_the_way_of_its_make():
    piece = Mounting((1.0, 1.8), 2, 2).corners(np.array([[30.0, 0.0]]))[0]
    tables = group_into_tables(Modules.of(np.concatenate([piece, rows_of(FRAMED, 2)]), 0.95))
    tables = learn_plant(tables, clear_tables(tables)).oriented(tables)
    assert abs(tables.direction[tables.table[0], 0]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("mounting", "start", "believed"),
    [
        (Mounting((1.0, 1.8), 2, 6), (0, 8), True),
        (Mounting((1.0, 1.1), 3, 6), (0, 8), False),
        (Mounting((1.0, 1.8), 1, 6), (5, -4.9), False),
    ],
    ids=["of the plant's make", "of no make", "in an aisle"],
)
def test_a_doubtful_table_is_believed_only_where_it_fits_the_plant(mounting, start, believed):
    assert is_believed(mounting.corners(np.array([start], float))[0], 0.76, rows_of(FRAMED, 4)) == believed


@pytest.mark.parametrize(("cols", "believed"), [(3, True), (1, False)])
def test_three_sure_modules_are_an_array_and_one_alone_is_none(cols, believed):
    assert is_believed(Mounting(tiers=1, cols=cols).corners(np.zeros((1, 2)))[0], 0.96, []) == believed

"""Evenly warm strings are found at any share, and what only looks like them is not."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from surveyed import Painting, findings_of, with_fault

from pv_gis.simulate.chance import Chance
from pv_gis.simulate.plant import make_plant
from pv_gis.simulate.warmth.examples import random_example
from pv_gis.thermal.standard import PATTERNS
from pv_gis.thermal.warmth import find_warmth, minimum_cut

FORMS = ["celsius", "grey"]
HEALTHY = make_plant(960, seed=7, cols=20, fault_share=0, drift_k=2)


def flagged(table):
    return table["thermal_class"].isin(PATTERNS).to_numpy()


@pytest.mark.parametrize("share", [0.03, 0.3, 0.7])
def test_strings_are_found_at_any_share_with_and_without_temperatures(tmp_path, share):
    strings = np.random.default_rng(1).permutation(np.unique(HEALTHY.string))
    off = np.isin(HEALTHY.string, strings[: round(share * len(strings))])
    painting = Painting(with_fault(HEALTHY, off, "warm_string", 4), tmp_path / "thermal.tif")
    for form in FORMS:
        table = painting.assessed(form)
        assert table["thermal_class"].tolist() == np.where(off, "warm_string", "normal").tolist()
        assert table["maybe_seam"].mean() < 0.05 * share


def test_a_string_that_is_wired_across_tiers_is_one_finding_with_its_loss(tmp_path):
    off = (HEALTHY.table == 9) & (HEALTHY.col <= 10)
    painting = Painting(with_fault(HEALTHY, off, "warm_string", 4), tmp_path / "thermal.tif")
    found = findings_of(HEALTHY, painting.opened())
    assert found[["class", "loss_modules", "maybe_seam"]].to_numpy().tolist() == [["warm_string", 20, False]]
    assert found["delta_t_k"][0] == pytest.approx(4, abs=0.4)


def cloud(painting):
    shade = ((painting.x - painting.x.mean()) * 0.6 + (painting.y - painting.y.mean()) * 0.8).clip(0, 2) / 2
    return -shade * (2 + 4 * painting.mask(slice(None)))


def row_shadow(painting):
    return -5 * painting.mask((HEALTHY.tier == 2) & (HEALTHY.table > 6), down=(0.7, 1))


def east_west_roof(painting):
    return 4 * painting.mask(HEALTHY.tier == 1)


def steep_drift(painting):
    return 2 * np.sin(painting.y / 4)


def one_cool_table(painting):
    return -4 * painting.mask(HEALTHY.table == 11)


@pytest.mark.parametrize("look_alike", [cloud, row_shadow, east_west_roof, steep_drift, one_cool_table])
def test_look_alikes_cost_no_power(tmp_path, look_alike):
    painting = Painting(HEALTHY, tmp_path / "thermal.tif")
    painting.celsius += look_alike(painting)
    for form in FORMS:
        table = painting.assessed(form)
        assert (flagged(table) & ~table["maybe_seam"]).sum() <= 1
        assert table["maybe_seam"].mean() <= 0.05


def test_a_saturated_module_is_not_normal(tmp_path):
    painting = Painting(HEALTHY, tmp_path / "thermal.tif")
    painting.celsius += 0.2 * (painting.x - painting.x.min())
    ceiling = np.quantile(painting.celsius[painting.mask(slice(None)) > 0.99], 0.75)
    painting.celsius = painting.celsius.clip(max=ceiling)
    table = painting.assessed()
    white = table["t_mean_c"] > ceiling - 0.05
    assert white.sum() > 100
    assert table["thermal_class"][white].isna().all()
    assert table["thermal_note"][white].str.startswith("saturated").all()
    assert not table["good_view"][white].any()
    assert (table["thermal_class"][table["t_mean_c"] < ceiling - 1] == "normal").all()


@pytest.mark.parametrize("seed", range(6))
def test_no_gain_or_mirror_changes_the_labelling(seed):
    example = random_example(Chance(seed), 400)
    modules, readings = example.modules, replace(example.readings, in_kelvin=False)
    mirrored = replace(
        modules, corners=modules.corners[:, [1, 0, 3, 2]] * (-1, 1), col=modules.col.max() + 1 - modules.col
    )
    other = replace(readings, zones=7 * readings.zones[:, :, ::-1] + 90, ground=7 * readings.ground + 90)
    other = replace(other, frame_depth=7 * readings.frame_depth)
    assert (find_warmth(modules, readings).warm == find_warmth(mirrored, other).warm).mean() > 0.99


@given(st.integers(0, 10_000))
def test_the_cut_is_the_cheapest_of_all_labellings(seed):
    rng = np.random.default_rng(seed)
    first, second = np.array([pair for pair in itertools.combinations(range(6), 2) if rng.random() < 0.5] + [(0, 5)]).T
    source, target = np.append(first, second), np.append(second, first)
    any_step, direction = rng.integers(0, 5, len(first)), rng.integers(-6, 7, len(first))
    warm_cost, step_cost = rng.integers(-4, 5, 6), np.append(any_step + direction, any_step - direction)

    def cost(warm):
        return warm_cost[warm].sum() + step_cost[~warm[source] & warm[target]].sum()

    cheapest = min(cost(np.array(warm)) for warm in itertools.product([False, True], repeat=6))
    assert cost(minimum_cut(warm_cost, source, target, step_cost)) == cheapest

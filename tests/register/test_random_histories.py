"""Random histories: flights in any order, reruns, wrong options and edits."""

import random

import pytest
from flights import (
    FAULTS,
    WATTS,
    draw,
    edit,
    findings,
    fly,
    inspect,
    open_findings,
    panels,
    reported,
    stored,
    validate,
)

# A fault grows, one is repaired and returns, and the third flight leaves out the last table.
YEARS = {
    "2021-06-01": (FAULTS, {}),
    "2022-06-01": (FAULTS | {"T001-1-04": ("hot_spot", 90), "T003-2-02": ("warm_module", 5)}, {"shift_m": (2, -1)}),
    "2023-06-01": (
        {"T001-1-04": ("hot_spot", 90), "T004-1-09": ("substring", 5)},
        {"cut": (0, 12, 0, 0), "shift_m": (-1, 2)},
    ),
    "2024-06-01": (
        {"T001-1-04": ("hot_spot", 90), "T003-2-02": ("substring", 5), "T002-2-11": ("substring", 5)},
        {"cut": (0, 12, 0, 0), "shift_m": (1, 1)},
    ),
}
WRONG = [{"irradiance": 350}, {"unit": "black-hot"}, {"unit": "fahrenheit"}]
TEXTS = [("findings", name) for name in ("note", "action", "action_override", "thermal_cause", "string_id")]
TEXTS += [("panels", name) for name in ("panel_id", "inverter", "thermal_note", "remark")] + [("tables", "remark")]
DECISIONS = ["verdict = 'rejected'", "verdict = 'confirmed'", "class = 'glass_breakage'", "coa = 3", "loss_kw = 1.5"]


@pytest.fixture(scope="module")
def rasters(tmp_path_factory):
    folder = tmp_path_factory.mktemp("years")
    return {
        date: fly(folder / f"{date}.tif", faults, seed=int(date[:4]), **how) for date, (faults, how) in YEARS.items()
    }


def run(rasters, date, path, **wrong):
    return inspect(rasters[date], path, **{"survey_time": date, "irradiance": 1000, "module_watts": WATTS} | wrong)


def open_by_place(path):
    """What is open, with places in metres from the plant's north-westernmost module."""
    modules, listed = panels(path), open_findings(path)
    west, _, _, north = modules.total_bounds
    places = [(round((point.x - west) / 0.51), round((north - point.y) / 0.3)) for point in listed.envelope.centroid]
    return sorted(zip(places, *(listed[name] for name in ("class", "modules", "coa", "history")), strict=True))


@pytest.fixture(scope="module")
def in_order(rasters, tmp_path_factory):
    path = tmp_path_factory.mktemp("ordered") / "plant.gpkg"
    for date in rasters:
        run(rasters, date, path)
    return open_by_place(path)


@pytest.mark.parametrize("seed", range(4))
def test_dated_flights_give_the_same_open_findings_in_any_order(rasters, in_order, tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "plant.gpkg"
    for position, date in enumerate(rng.sample([*rasters, rng.choice([*rasters])], len(rasters) + 1)):
        if position and rng.random() < 0.3:
            run(rasters, date, path, **rng.choice(WRONG[::2]))
        run(rasters, date, path)
    assert open_by_place(path) == in_order
    assert [row[-1] for row in in_order].count("not_observed") == 1 < len(in_order)


def typed_texts(path):
    layers = (
        stored(path, layer).drop(columns=["baseline", "grades"], errors="ignore")
        for layer in ("findings", "panels", "tables")
    )
    return {cell for layer in layers for cell in layer.to_numpy().ravel() if str(cell).startswith("typed")}


@pytest.mark.parametrize("seed", range(4))
def test_nothing_typed_is_lost_and_file_and_report_agree(rasters, tmp_path, seed):
    rng, path, typed, used = random.Random(seed), tmp_path / "plant.gpkg", set(), set()
    run(rasters, rng.choice([*rasters]), path)
    edit(path, "ALTER TABLE panels ADD COLUMN remark TEXT", "ALTER TABLE tables ADD COLUMN remark TEXT")
    for step in range(5):
        for layer, column in rng.sample(TEXTS, 3):
            fid, text = rng.choice(stored(path, layer).index), f"typed {step} {layer} {column}"
            if (cell := (layer, column.removesuffix("_override"), fid)) not in used:
                edit(path, f"UPDATE {layer} SET {column} = '{text}' WHERE fid = {fid}")
                typed.add(text)
                used.add(cell)
        edit(
            path,
            f"UPDATE findings SET {rng.choice(DECISIONS)} WHERE fid = {rng.choice(stored(path, 'findings').index)}",
        )
        if rng.random() < 0.3:
            draw(
                path, "findings", rng.choice(panels(path).geometry.tolist()), class_="warm_module", note=f"typed {step}"
            )
            typed.add(f"typed {step}")
        done = set(stored(path, "runs")["survey_time"])
        date = rng.choice([*rasters])
        summary = run(rasters, date, path, **(rng.choice(WRONG) if date in done and rng.random() < 0.5 else {})).counts

        assert typed_texts(path) == typed
        listed, before = open_findings(path), path.read_bytes()
        in_file = [len(listed), (listed["coa"] == 3).sum(), findings(path)["loss_kw"].sum()]
        for totals in (summary, reported(path)[0]):
            loss_kw = totals.get("loss_kw", 0) + totals.get("possible_loss_kw", 0)
            assert [totals["findings"], totals["safety_findings"], loss_kw] == pytest.approx(in_file, abs=0.002)
        assert path.read_bytes() == before, "a run leaves nothing for the report to settle"
    validate(path)

"""Measuring a run's modules, and logging what that shows: an observation of each, and a sighting of each fault."""

from __future__ import annotations

import geopandas as gpd
import numpy as np
import pandas as pd

from .alignment.flight_blocks import Joined
from .alignment.rgb_shifts import RgbShifts, rgb_shifts
from .findings.building import list_findings
from .findings.pictures import take_pictures
from .geometry.modules import Modules
from .inputs import Inputs
from .options import InspectOptions
from .register.baselines import Row, records
from .register.layers import SHIFT_COLUMNS
from .register.places import Places
from .register.result import Inspection, Stored
from .register.sightings import sightings_of, with_usual_excess
from .schema import DRAWN, EVIDENCE, LAYERS, MISSING, PRESENT
from .thermal.assess import assess_modules
from .visual.classify import classify_modules, unchecked_classes
from .work import Work


def _seen_in_rgb(
    inputs: Inputs, modules: Modules, shifts: RgbShifts | None, options: InspectOptions, work: Work
) -> pd.DataFrame:
    if shifts is None:
        seen = {"fault_class": None, "fault_confidence": np.nan, "fault_note": "No RGB raster was given."}
        return pd.DataFrame(seen | {"rgb_unchecked": None}, range(len(modules)))
    unchecked = np.array([*(unchecked_classes(options.fault_model, raster.gsd_m) for raster in inputs.rgb), None])
    classes = classify_modules(inputs.rgb, modules, shifts, options.fault_model, work)
    return classes.assign(rgb_unchecked=unchecked[shifts.raster])


def _with_earlier_rgb(seen: pd.DataFrame, keys: pd.Series, stored: Stored) -> pd.DataFrame:
    """Where this run gives a module no RGB class, that of an earlier run of the same flight stays."""
    earlier = stored.seen_in_rgb.drop_duplicates("module_key", keep="last").set_index("module_key")
    earlier = earlier.reindex(keys).set_axis(seen.index)
    stays = seen["fault_class"].isna() & earlier["fault_class"].notna()
    return seen.astype(object).mask(stays, earlier.astype(object), axis=0).astype({"fault_confidence": float})


def _drawn_findings(stored: Stored) -> dict[int, list[int]]:
    """The modules of each finding that a person drew, by its `fid`."""
    drawn = [row for row in records(stored.findings) if row["source"] == DRAWN or row["finding_key"] is None]
    places = Places(stored.panels.to_crs(stored.findings.crs)) if drawn else None
    return {row["fid"]: places.under(row, row["panel_id"]) for row in drawn if places}


def inspect_modules(
    inputs: Inputs,
    blocks: Joined,
    modules: Modules,
    panels: gpd.GeoDataFrame,
    stored: Stored,
    options: InspectOptions,
    work: Work,
) -> tuple[Inspection, list[str]]:
    """Inspect the modules that are present, and note the missing ones. Row i of `panels` is module i."""
    missing, is_present = panels[panels["presence"] == MISSING], (panels["presence"] == PRESENT).to_numpy()
    present, measured = modules[is_present], panels[is_present].reset_index(drop=True)
    temperatures, notes = assess_modules(blocks.rasters, present, options, work)
    shifts = rgb_shifts(inputs.rgb, present, blocks.footprint, work) if inputs.rgb else None
    in_rgb = _with_earlier_rgb(_seen_in_rgb(inputs, present, shifts, options, work), measured["module_key"], stored)
    measured = measured.assign(**temperatures, **in_rgb)
    sightings = sightings_of(list_findings(measured, present, blocks.rasters[0].frame, options), measured)

    def pictures(members: list[list[int]]) -> list[Row]:
        rows = pd.Index(measured["module_key"]).get_indexer([keys[0] for keys in members])
        wide = np.array([len(keys) > 1 for keys in members], bool)
        taken = take_pictures(present, rows, wide, blocks.rasters, inputs.rgb, shifts, work)
        return taken.to_dict("records")

    sightings = [
        row | taken for row, taken in zip(sightings, pictures([row["members"] for row in sightings]), strict=True)
    ]
    in_view = set(measured["module_key"]) if stored.survey.is_latest else set()
    drawn = {fid: seen for fid, keys in _drawn_findings(stored).items() if (seen := [k for k in keys if k in in_view])}
    gap = dict.fromkeys(EVIDENCE) | {"source": "history", "detected_class": MISSING}
    gap_pictures = take_pictures(
        modules, missing.index.to_numpy(), np.zeros(len(missing), bool), blocks.rasters, (), None, work
    )
    sightings += [
        gap | taken | {"members": [key]}
        for key, taken in zip(missing["module_key"], gap_pictures.to_dict("records"), strict=True)
    ]

    columns = [name for name in LAYERS["observations"] if name in measured]
    observations = with_usual_excess(pd.DataFrame(measured[columns]))
    if len(missing):
        observations = pd.concat(
            [observations, missing[["module_key", "panel_id", "presence", "block"]]], ignore_index=True
        )
    by_module = shifts.shift_m if shifts and stored.survey.is_latest else np.nan
    shifts_m = (
        pd.DataFrame(by_module, measured.index, SHIFT_COLUMNS, dtype=float).groupby(measured["table_id"]).median()
    )
    return Inspection(
        observations, sightings, shifts_m, dict(zip(drawn, pictures(list(drawn.values())), strict=True))
    ), notes

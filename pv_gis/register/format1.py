"""A register of format 1 as one of format 2. Format 1 kept a hash of each cell, which tells what a person changed."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely

from ..findings.grading import GRADES
from ..schema import (
    ADDRESS,
    BY_HAND,
    DRAWN,
    EVIDENCE,
    GEOMETRY,
    LAYERS,
    MAPPED,
    MEASURED,
    MISSING,
    PICTURES,
    PLACE,
    PRESENT,
    RESOLVED,
    TYPED,
    WIRING,
)
from ..thermal.standard import PATTERNS
from .baselines import Row, as_layer, records, shape_checksum
from .sightings import with_usual_excess

Layers = dict[str, pd.DataFrame]
_HASH = np.dtype("<u4")


def _hash_numbers(numbers: np.ndarray) -> np.ndarray:
    bits: np.ndarray = (numbers + 0.0).view(np.uint64)  # SQLite reads -0.0 back as 0.0
    for _ in range(2):
        bits = (bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return np.where(np.isnan(numbers), 0, (bits >> 32) | 1).astype(_HASH)


def _hash_column(values: pd.Series) -> np.ndarray:
    if values.name == GEOMETRY:
        xy, owners = shapely.get_coordinates(values.to_numpy(), return_index=True)
        corners = _hash_numbers(xy[:, 0]) ^ (_hash_numbers(xy[:, 1]) >> 1)
        return np.bincount(owners, corners, len(values)).astype(np.uint64).astype(_HASH)
    if pd.api.types.is_numeric_dtype(values):
        return _hash_numbers(values.to_numpy(dtype=float, na_value=np.nan))
    codes, distinct = pd.factorize(values.to_numpy(dtype=object))
    return np.array([*(zlib.crc32(str(value).encode()) for value in distinct), 0], dtype=_HASH)[codes]


@dataclass(frozen=True)
class _Edits:
    """What a person did to a layer. The series and frames follow its rows."""

    drawn: pd.Series
    changed: pd.DataFrame  # True for each cell that holds something else than was written
    first_id: pd.Series  # the id that the product gave
    deleted_ids: list[str]


def _find_edits(rows: pd.DataFrame, written: pd.DataFrame | None, key: str, ids_elsewhere: pd.Series) -> _Edits:
    """Recognise each row by its id and shape, else by its shape (it was renamed), else by its id (it was reshaped).

    A hash can't be undone, so the ids of renamed and deleted rows are looked up among `ids_elsewhere`.
    """
    now = pd.DataFrame({name: _hash_column(rows[name]) for name in rows if name not in PICTURES}, rows.index)
    written = now.reset_index(drop=True) if written is None else written.reindex(columns=now.columns, fill_value=0)
    source = pd.Series(-1, rows.index)
    for columns in ([key, GEOMETRY], [GEOMETRY], [key]):
        waiting = now.loc[source < 0, columns].drop_duplicates().reset_index(names="fid")
        free = written.drop(source[source >= 0])[columns].drop_duplicates().reset_index(names="source")
        pairs = waiting.merge(free)
        source[pairs["fid"]] = pairs["source"].to_numpy()
    as_written = written.reindex(source, fill_value=0).set_axis(rows.index)
    ids = pd.concat([rows[key], ids_elsewhere]).dropna().drop_duplicates()
    by_hash = dict(zip(_hash_column(ids), ids, strict=True))
    deleted = written[key].drop(source[source >= 0]).map(by_hash).dropna().tolist()
    return _Edits(source < 0, now != as_written, as_written[key].map(by_hash).where(source >= 0), deleted)


def _upgrade_modules(layers: Layers, edits: _Edits) -> Layers:
    panels, changed = layers["panels"].copy(), edits.changed.where(~edits.drawn, False, axis=0)
    panels["module_key"] = np.arange(1, len(panels) + 1)
    panels.loc[edits.drawn | changed[GEOMETRY], "origin"] = BY_HAND
    panels["detected_fault_class"] = panels["fault_class"].mask(changed["fault_class"])
    for name in (*MEASURED, "presence", "confidence", "block", "lat", "lon"):
        if changed[name].any() and name != "fault_class":
            panels[name + TYPED] = panels[name].where(changed[name])
    own = panels.columns.intersection(changed.columns).difference([*LAYERS["panels"], GEOMETRY])
    names = [*ADDRESS, *WIRING, *own]
    mapped = panels[["module_key", GEOMETRY]].join(panels[names].mask(changed[names]).dropna(axis=1, how="all"))
    mapped = mapped[~edits.drawn]
    deleted = pd.DataFrame(
        {"panel_id": edits.deleted_ids, "module_key": len(panels) + 1 + np.arange(len(edits.deleted_ids))}
    )
    panels["module_key"] = panels["module_key"].mask(edits.drawn)

    observations = layers["observations"].copy()
    known = panels[~edits.drawn].set_axis(edits.first_id[~edits.drawn])
    known = known[known.index.notna() & ~known.index.duplicated()]
    for name in ("module_key", "block"):
        observations[name] = observations["panel_id"].map(known[name])
    # Format 1 logged no confidence. A module that it mapped counts as seen for sure, so that it can go missing.
    is_mapped = known["confidence"].notna() | ~known["origin"].isin(["given"])
    observations["confidence"] = (
        observations["panel_id"].map(is_mapped).map({True: 1.0}).where(observations["presence"] == PRESENT)
    )
    observations["rgb_unchecked"] = (
        observations["fault_note"].astype("string").str.extract(r"^Not checked .*: (.*)\.$")[0]
    )
    # A row that a person annotated stays as it is, beside the product's own.
    annotated = observations.get("edited", pd.Series(False, observations.index)).fillna(True).astype(bool)
    logged = observations.assign(is_annotated=annotated).sort_values("is_annotated", kind="stable")
    logged = logged[logged["module_key"].notna()].drop_duplicates(["survey", "module_key"])
    logged = logged.set_axis(np.where(logged.pop("is_annotated"), -1, logged.index))
    logged = pd.concat([logged[:0], *(with_usual_excess(rows) for _, rows in logged.groupby("survey"))])
    others = observations[~observations.index.isin(logged.index)].assign(module_key=None)
    panels["survey"] = panels["module_key"].map(logged.groupby("module_key")["survey"].max())
    mapped = pd.concat([mapped, deleted]) if len(deleted) else mapped
    return {"panels": panels, MAPPED: mapped.set_axis([-1] * len(mapped)), "observations": pd.concat([others, logged])}


def _sighting(modules: pd.DataFrame) -> Row | None:
    """A finding as the observations of its modules show it, or None if it was only waiting to be seen again."""
    warm, first = modules[modules["thermal_class"].isin(PATTERNS)], records(modules[:1])[0]
    visible = first["fault_class"] if first["fault_class"] != "good" and len(modules) == 1 else None
    sighting = dict.fromkeys([*EVIDENCE, *PICTURES]) | {name: first[name] for name in ("survey", "run_id")}
    sighting |= {"members": modules["module_key"].astype(int).tolist(), "fault_class": visible}
    if len(warm):
        pattern = warm["thermal_class"].mode()[0]
        kind = "warm_module" if pattern == "warm_string" and len(modules) == 1 else pattern
        numbers = warm[["substrings", "delta_t_k", "delta_t_norm_k", "cell_delta_t_k", "t_max_c", "spot_excess"]]
        evidence = records(numbers.astype(float).median().round(2).to_frame().T)[0] | {"fid": -1}
        return (
            sighting
            | evidence
            | {"source": "both" if visible else "thermal", "detected_class": kind, "thermal_class": kind}
        )
    if first["presence"] == MISSING:
        return sighting | {"source": "history", "detected_class": MISSING}
    return sighting | {"source": "rgb", "detected_class": visible} if visible else None


def _baseline(row: Row, changed: pd.Series, names: tuple[str, ...]) -> dict[str, Any]:
    """A baseline by which exactly the cells that a person changed count as typed."""
    baseline = {name: None if changed[name] else row[name] for name in names}
    return baseline | {GEOMETRY: None if changed[GEOMETRY] else shape_checksum(row[GEOMETRY])}


def _upgrade_findings(layers: Layers, edits: _Edits) -> Layers:
    """Make the log of sightings from the observations, and join each finding to its own."""
    seen, panels = layers["observations"], layers["panels"]
    seen = seen[seen["module_key"].notna()].reset_index(drop=True)
    by_id: dict[str, list[Row]] = {}
    for (name, _), modules in seen.groupby(["finding_id", "survey"]):
        if sighting := _sighting(modules):
            by_id.setdefault(name, []).append(sighting)
    rows, last_run = records(layers["findings"]), records(seen.sort_values("run_id")[-1:])
    for key, row in enumerate(rows, 1):
        if edits.drawn[row["fid"]] or row["source"] == DRAWN:
            row |= {"finding_key": None}
            continue
        changed, first_id = edits.changed.loc[row["fid"]], edits.first_id[row["fid"]]
        own = by_id.get(first_id, [])
        on_it = panels["finding_id"].isin([first_id]) | panels["panel_id"].isin([row["panel_id"] or ""])
        members = panels.loc[on_it, "module_key"].dropna().astype(int).tolist()
        if not own and members and last_run and row["history"] != RESOLVED:
            own = by_id[f"row {key}"] = [last_run[0] | dict.fromkeys([*EVIDENCE, *PICTURES]) | {"members": members}]
        for sighting in own:
            sighting["finding_key"] = key
        if own:
            found = [name for name in EVIDENCE if not changed[name] and row[name] is not None]
            own[-1] |= {name: row[name] for name in (*found, *PICTURES)}
        baseline = _baseline(row, changed, ("finding_id", "history", *PLACE, *GRADES, *EVIDENCE))
        baseline |= {"members": members, "detected_class": row["detected_class"]}
        row |= {"finding_key": key, "baseline": json.dumps(baseline)}
    # A key without a row is how format 2 knows a finding that was deleted.
    for key, name in enumerate(edits.deleted_ids, len(rows) + 1):
        for sighting in by_id.get(name, []):
            sighting["finding_key"] = key
    sightings = [
        {name: row.get(name) for name in LAYERS["sightings"]} | {"members": json.dumps(row["members"])}
        for own in by_id.values()
        for row in own
    ]
    return {"findings": as_layer(rows, layers["findings"]), "sightings": as_layer(sightings, layers["sightings"])}


def upgrade(layers: Layers, hashes: Layers) -> Layers:
    """The layers of format 2, from those of format 1 and its hashes of what it wrote. Those may be absent."""
    panels, tables, seen = layers["panels"], layers["tables"], layers["observations"]
    upgraded = layers | _upgrade_modules(
        layers, _find_edits(panels, hashes.get("panels"), "panel_id", seen["panel_id"])
    )
    finding_ids = pd.concat([panels["finding_id"], seen["finding_id"]])
    edits = _find_edits(layers["findings"], hashes.get("findings"), "finding_id", finding_ids)
    upgraded |= _upgrade_findings(upgraded, edits)

    edits, rows = _find_edits(tables, hashes.get("tables"), "table_id", panels["table_id"]), records(tables)
    for row in (row for row in rows if not edits.drawn[row["fid"]]):
        baseline = _baseline(row, edits.changed.loc[row["fid"]], LAYERS["tables"][:-1])
        first_id = edits.first_id[row["fid"]]
        row["baseline"] = json.dumps(baseline | {"table_id": first_id if isinstance(first_id, str) else None})
    return upgraded | {"tables": as_layer(rows, tables)}

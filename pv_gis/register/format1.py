"""A register of format 1 as one of format 2. Format 1 kept a hash of each cell, which tells what a person changed."""

from __future__ import annotations

import zlib
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from ..schema import (
    ADDRESS,
    BY_HAND,
    DRAWN,
    EVIDENCE,
    GEOMETRY,
    GRADES,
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
from .rows import FID, NEW_FID, Row, as_layer, records, remember
from .sightings import with_usual_excess

Layers = dict[str, pd.DataFrame]
HASH = np.dtype("<u4")
# Format 1 mixed a number's bits by multiplying with this, which is 2⁶⁴ over the golden ratio.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MEDIANS = ["substrings", "delta_t_k", "delta_t_norm_k", "cell_delta_t_k", "t_max_c", "spot_excess"]


def _hash_numbers(numbers: np.ndarray) -> np.ndarray:
    bits: np.ndarray = (numbers + 0.0).view(np.uint64)  # SQLite reads -0.0 back as 0.0
    for _ in range(2):
        bits = (bits ^ (bits >> 32)) * _MIXER
    return np.where(np.isnan(numbers), 0, (bits >> 32) | 1).astype(HASH)


def _hash_column(values: pd.Series) -> np.ndarray:
    if values.name == GEOMETRY:
        xy, owners = shapely.get_coordinates(values.to_numpy(), return_index=True)
        corners = _hash_numbers(xy[:, 0]) ^ (_hash_numbers(xy[:, 1]) >> 1)
        return np.bincount(owners, corners, len(values)).astype(np.uint64).astype(HASH)
    if pd.api.types.is_numeric_dtype(values):
        return _hash_numbers(values.to_numpy(dtype=float, na_value=np.nan))
    codes, distinct = pd.factorize(values.to_numpy(dtype=object))
    return np.array([*(zlib.crc32(str(value).encode()) for value in distinct), 0], dtype=HASH)[codes]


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


def _upgrade_panels(panels: pd.DataFrame, edits: _Edits) -> Layers:
    """Give each module a key, and put what the product had written of it into `pv_gis_modules`."""
    panels, changed = panels.copy(), edits.changed.where(~edits.drawn, False, axis=0)
    panels["module_key"] = pd.Series(np.arange(1, len(panels) + 1), panels.index).mask(edits.drawn)
    panels.loc[edits.drawn | changed[GEOMETRY], "origin"] = BY_HAND
    panels["detected_fault_class"] = panels["fault_class"].mask(changed["fault_class"])
    for name in (*MEASURED, "presence", "confidence", "block", "lat", "lon"):
        if changed[name].any() and name != "fault_class":
            panels[name + TYPED] = panels[name].where(changed[name])
    names = [*ADDRESS, *WIRING, *changed.columns.difference([*LAYERS["panels"], GEOMETRY])]
    as_written = panels[names].mask(changed[names]).dropna(axis=1, how="all")
    mapped = panels[["module_key", GEOMETRY]].join(as_written)[~edits.drawn]
    if edits.deleted_ids:
        keys = len(panels) + 1 + np.arange(len(edits.deleted_ids))
        mapped = pd.concat([mapped, pd.DataFrame({"panel_id": edits.deleted_ids, "module_key": keys})])
    return {"panels": panels, MAPPED: mapped.set_axis([NEW_FID] * len(mapped))}


def _upgrade_observations(seen: pd.DataFrame, panels: pd.DataFrame, first_id: pd.Series) -> pd.DataFrame:
    """Join each observation to its module. A row that a person annotated stays as it is, beside the product's."""
    by_id = panels.set_axis(first_id)[(first_id.notna() & ~first_id.duplicated()).to_numpy()]
    module = by_id.reindex(seen["panel_id"]).set_axis(seen.index)
    # Format 1 logged no confidence. A module that it mapped counts as seen for sure, so that it can go missing.
    was_detected = (module["confidence"].notna() | (module["origin"] != "given")) & (seen["presence"] == PRESENT)
    logged = seen.assign(
        module_key=module["module_key"],
        block=module["block"],
        confidence=np.where(was_detected, 1.0, np.nan),
        rgb_unchecked=seen["fault_note"].astype("string").str.extract(r"^Not checked .*: (.*)\.$")[0],
        is_annotated=seen["edited"].fillna(True).astype(bool) if "edited" in seen else False,
    )
    logged = logged.dropna(subset="module_key").sort_values("is_annotated", kind="stable")
    logged = logged.drop_duplicates(["survey", "module_key"])
    logged.index = logged.index.where(~logged.pop("is_annotated"), NEW_FID)
    others = seen[~seen.index.isin(logged.index)].assign(module_key=None)
    return pd.concat([others, *(with_usual_excess(rows) for _, rows in logged.groupby("survey"))])


def _sighting(modules: pd.DataFrame) -> Row | None:
    """Rebuild a sighting from the observations of its modules. None if the finding was only waiting to be seen."""
    warm, first = modules[modules["thermal_class"].isin(PATTERNS)], records(modules[:1])[0]
    visible = first["fault_class"] if first["fault_class"] != "good" and len(modules) == 1 else None
    sighting = {"survey": first["survey"], "run_id": first["run_id"], "fault_class": visible}
    sighting["members"] = modules["module_key"].astype(int).tolist()
    if len(warm):
        pattern = warm["thermal_class"].mode()[0]
        kind = "warm_module" if pattern == "warm_string" and len(modules) == 1 else pattern
        sighting |= warm[_MEDIANS].astype(float).median().round(2).to_dict()
        return sighting | {"source": "both" if visible else "thermal", "detected_class": kind, "thermal_class": kind}
    if first["presence"] == MISSING:
        return sighting | {"source": "history", "detected_class": MISSING}
    return sighting | {"source": "rgb", "detected_class": visible} if visible else None


def _remember_unchanged(row: Row, edits: _Edits, names: tuple[str, ...]) -> None:
    """Give a row the baseline by which exactly the cells that a person changed count as typed."""
    changed = edits.changed.loc[row[FID]]
    remember(row, [name for name in (*names, GEOMETRY) if not changed[name]])


def _upgrade_findings(layers: Layers, edits: _Edits) -> Layers:
    """Make the log of sightings from the observations, and join each finding to its own."""
    seen, panels = layers["observations"].dropna(subset="module_key"), layers["panels"]
    by_id: dict[str, list[Row]] = defaultdict(list)
    for (name, _), modules in seen.groupby(["finding_id", "survey"]):
        if sighting := _sighting(modules):
            by_id[name].append(sighting)
    rows, last_run = records(layers["findings"]), records(seen.sort_values("run_id")[["survey", "run_id"]][-1:])
    for key, row in enumerate(rows, 1):
        if edits.drawn[row[FID]] or row["source"] == DRAWN:
            row["finding_key"] = None
            continue
        first_id, changed = edits.first_id[row[FID]], edits.changed.loc[row[FID]]
        is_member = panels["finding_id"].isin([first_id]) | panels["panel_id"].isin([row["panel_id"] or ""])
        row |= {"finding_key": key, "members": panels.loc[is_member, "module_key"].dropna().astype(int).tolist()}
        _remember_unchanged(row, edits, ("finding_id", "history", *PLACE, *GRADES, *EVIDENCE))
        remember(row, ["detected_class"])
        own = by_id.get(first_id, [])
        if not own and row["members"] and last_run and row["history"] != RESOLVED:
            own = by_id[f"row {key}"] = [last_run[0] | {FID: NEW_FID, "members": row["members"]}]
        for sighting in own:
            sighting["finding_key"] = key
        if own:  # The row has the latest sighting as it was, with its pictures.
            found = [name for name in EVIDENCE if not changed[name] and row[name] is not None]
            own[-1] |= {name: row[name] for name in (*found, *PICTURES)}
    # A key without a row is how format 2 knows a finding that was deleted.
    for key, name in enumerate(edits.deleted_ids, len(rows) + 1):
        for sighting in by_id[name]:
            sighting["finding_key"] = key
    sightings = [sighting for own in by_id.values() for sighting in own]
    return {"findings": as_layer(rows, layers["findings"]), "sightings": as_layer(sightings, layers["sightings"])}


def _upgrade_tables(tables: pd.DataFrame, edits: _Edits) -> pd.DataFrame:
    rows = records(tables)
    for row, is_drawn, first_id in zip(rows, edits.drawn, edits.first_id, strict=True):
        if not is_drawn:
            _remember_unchanged(row, edits, tuple(name for name in LAYERS["tables"] if name != "baseline"))
            row["baseline"]["table_id"] = first_id if isinstance(first_id, str) else None
    return as_layer(rows, tables)


def upgrade(layers: Layers, hashes: Layers) -> Layers:
    """Make the layers of format 2, from those of format 1 and its hashes of what it wrote. Those may be absent."""
    panels, tables, findings, seen = (layers[name] for name in ("panels", "tables", "findings", "observations"))
    edits = _find_edits(panels, hashes.get("panels"), "panel_id", seen["panel_id"])
    new = layers | _upgrade_panels(panels, edits)
    new["observations"] = _upgrade_observations(seen, new["panels"], edits.first_id)
    latest_survey = new["observations"].groupby("module_key")["survey"].max()
    new["panels"]["survey"] = new["panels"]["module_key"].map(latest_survey)

    finding_ids = pd.concat([panels["finding_id"], seen["finding_id"]])
    new |= _upgrade_findings(new, _find_edits(findings, hashes.get("findings"), "finding_id", finding_ids))
    new["tables"] = _upgrade_tables(tables, _find_edits(tables, hashes.get("tables"), "table_id", panels["table_id"]))
    return new

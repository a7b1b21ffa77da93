"""The owner's inverter and string names, from a drawing that may be a few metres off."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from ..alignment import solver
from ..alignment.layouts import REACH_M, fit_drawing
from ..alignment.painting import Layout
from ..errors import AlignmentError, LayerError
from ..geometry.frame import Frame
from ..geometry.modules import Modules
from ..vector import read_polygons
from .given import as_text

# Columns, in order of preference. `Text` and `Layer` are what a DXF has.
STRING_COLUMNS = (r"str(ing|ang)?([\W_]?(id|name|no|nr|number))?", r".*string.*")
INVERTER_COLUMNS = (r"(inv(erter)?|wr|wechselrichter)([\W_]?(id|name|no|nr|number))?", r".*inverter.*")
NAME_COLUMNS = ("name", "label", "text", "layer", ".*name.*", "id")
CAD_COLUMNS = ("subclasses", "linetype", "entityhandle", "paperspace", "extendedentity", "rawcodevalues")
# "INV-03" is an inverter, and "INV-03.S12" one of its strings.
INVERTER_NAME = r"(?i)^((?:inv[a-z]*|wr)[\W_]*\d+)"
STRING_NAME = r"(?i)(?:^|[\W_\d])s(?:tr[a-z]*)?[\W_]*\d"
# 1,500 V allows some 34 modules of 3 m², with room for a generous outline.
MAX_STRING_M2 = 160.0
# An outline that is wider than any table holds the ground between rows too.
MAX_TABLE_WIDTH_M = 5.5
# A drawing of this plant has modules under most of what it draws, wherever the flight looked.
MIN_FILL = 0.5
# Enough of the equally good shifts to tell whether a name is sure, and enough modules to tell their size.
MAX_RIVALS, SIZE_SAMPLE = 12, 1000
MAX_LISTED = 20


def name_strings(
    path: Path, frame: Frame, modules: Modules, footprint: shapely.Geometry
) -> tuple[pd.DataFrame, list[str]]:
    """Give each addressed module an `inverter` and a `string_id`, or None. Also returns notes for the summary."""
    drawing = read_polygons(path, frame)
    shapes = drawing.geometry.to_numpy()
    names = _names(path, pd.DataFrame(drawing.drop(columns=drawing.geometry.name)), shapely.area(shapes))
    result = pd.DataFrame(None, index=range(len(modules)), columns=names.columns, dtype=object)
    if not len(modules):
        return result, []
    is_string = names["string_id"].notna().to_numpy()
    guides = shapes[is_string if is_string.any() else names["inverter"].notna()]
    widths_m = 2 * shapely.area(guides) / shapely.length(guides)
    loose = bool(np.median(widths_m) > MAX_TABLE_WIDTH_M)
    fit = fit_drawing(modules, footprint, Layout(shapely.union_all(guides), name=str(path)), loose)
    refusal = (
        f"{path} doesn't fit the modules within {REACH_M} m of where it lies. Check that it is this plant's "
        "drawing, and that it is in the thermal raster's coordinate system or names its own."
    )
    if fit is None:
        raise AlignmentError(refusal)
    places = modules.centres + fit.at(modules.centres)
    used, unsure = np.zeros(len(shapes), bool), np.zeros(len(modules), bool)
    for column in names:
        rows = np.flatnonzero(names[column].notna())
        labels = np.append(names[column].to_numpy(dtype=object)[rows], np.array([None]))
        owner = _owners(shapes[rows], places)
        used[rows[owner[owner >= 0]]] = True
        result[column] = labels[owner]
        for offset in fit.rivals_m[:: 1 + len(fit.rivals_m) // MAX_RIVALS]:
            rival = _owners(shapes[rows], places + offset)
            # Within a loose outline, many shifts fit and give the same name.
            unsure |= ((rival >= 0) | (not loose)) & (labels[rival] != labels[owner])
    named = result.notna().any(axis=1).to_numpy()
    seen = shapely.transform(footprint, lambda xy: xy + fit.typical_m)
    drawn_m2 = shapely.area(guides[shapely.contains(seen, guides)]).sum()
    module_m2 = shapely.area(shapely.polygons(modules.corners[:: 1 + len(modules) // SIZE_SAMPLE])).mean()
    if not named.any() or (not loose and named.sum() * module_m2 < MIN_FILL * drawn_m2):
        raise AlignmentError(refusal)
    result.loc[unsure] = None
    idle = names["string_id"].fillna(names["inverter"])
    return result, _notes(path, fit, np.setdiff1d(idle[~used].dropna(), idle[used].dropna()), modules, named, unsure)


def _column(table: pd.DataFrame, patterns: Sequence[str]) -> pd.Series | None:
    """Find the first column with such a name that holds anything."""
    matching = (name for pattern in patterns for name in table if re.fullmatch(pattern, name, re.IGNORECASE))
    return next((table[name] for name in matching if table[name].notna().any()), None)


def _names(path: Path, table: pd.DataFrame, area_m2: np.ndarray) -> pd.DataFrame:
    """Read each polygon's `inverter` and `string_id`, from the columns' names, else the names' form, else its size."""
    table = table.drop(columns=[name for name in table if name.lower() in CAD_COLUMNS]).apply(as_text)
    inverter, string = _column(table, INVERTER_COLUMNS), _column(table, STRING_COLUMNS)
    nothing = pd.Series(pd.NA, table.index, "string")
    if string is None:
        rest = table.drop(columns=[] if inverter is None else [inverter.name])
        telling = rest.loc[:, rest.nunique() >= min(2, len(table))]
        name = _column(telling, NAME_COLUMNS if inverter is not None else (*NAME_COLUMNS, ".*"))
        if name is None and inverter is None:
            raise LayerError(f"{path} has no names for its polygons. Add a column `string_id` or `inverter`.")
        name = nothing if name is None else name
        by_size = (area_m2 > MAX_STRING_M2) & ~name.str.contains(STRING_NAME, na=False)
        is_inverter = name.str.fullmatch(INVERTER_NAME, na=False) | by_size
        string = name.mask(is_inverter)
        inverter = name.where(is_inverter) if inverter is None else inverter
    if inverter is None or inverter.isna().all():
        inverter = string.str.extract(INVERTER_NAME, expand=False)
    return pd.DataFrame({"inverter": inverter, "string_id": string})


def _owners(shapes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Find the smallest shape that holds each point, or -1."""
    owner, order = np.full(len(points), -1), np.argsort(points[:, 0])
    x, y = points[order].T
    bounds = shapely.bounds(shapes).reshape(-1, 4)
    spans = np.searchsorted(x, bounds[:, ::2])
    # Testing coordinates shape by shape spares a geometry for each module.
    for row in np.argsort(-shapely.area(shapes)):
        band = y[slice(*spans[row])]
        near = spans[row, 0] + np.flatnonzero((band >= bounds[row, 1]) & (band <= bounds[row, 3]))
        owner[order[near[shapely.intersects_xy(shapes[row], x[near], y[near])]]] = row
    return owner


def _listed(names: Sequence[str] | np.ndarray) -> str:
    more = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + more


def _notes(
    path: Path, fit: solver.Fit, idle: np.ndarray, modules: Modules, named: np.ndarray, unsure: np.ndarray
) -> list[str]:
    notes = []
    if unsure.any():
        notes.append(
            f"{unsure.sum():,} modules have no name, because {path.name} fits equally well at several shifts. "
            "Move it to within half a metre of the modules."
        )
    elif np.linalg.norm(fit.typical_m) > solver.RIVAL_M / 2:
        notes.append(f"{path.name} was moved {solver.in_words(-fit.typical_m)} to fit the modules.")
    if len(idle):
        notes.append(f"No module was found for these names of {path.name}: {_listed(idle)}.")
    if not named.all():
        notes.append(f"{(~named).sum():,} modules lie in no polygon of {path.name}, and have no name.")
    return notes

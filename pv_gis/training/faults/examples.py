"""Labelled pictures: from a folder with a subfolder per class, or from an RGB raster and polygons."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import DataError, LayerError
from ...geometry.frame import Frame
from ...geometry.modules import upright
from ...raster.crops import read_crops
from ...raster.source import open_rgb
from ...schema import SHIFT_COLUMNS
from ...vector import quads, read_polygons
from ...visual.classify import MIN_COVERED_SHARE, covered_share, crop_shape, crop_tasks
from ...visual.model import Shape, fitted, nearest_shape
from ...visual.photos import list_photos, other_formats, read_photo, unreadable
from ...work import Progress
from .stacks import FOLDS

# Multiples of the usual transformers' patches. The accuracy on photos still rises from 224 px to 336.
PHOTO_SHAPES = [(112, 112), (224, 224), (336, 336)]
CROP_SHAPES = [(112, 56), (224, 112)]
# More would slow the SVM and swell the model file for little gain.
MAX_PER_CLASS = 1000
CLASS_COLUMNS = ("class", "fault_class", "label", "fault")
SIZE_SAMPLE = 40


@dataclass(frozen=True)
class Examples:
    source: Path | str
    pictures: np.ndarray  # (N, h, w, 3) uint8
    names: np.ndarray  # each one's class
    gsd_m: float | None = None  # known only for a raster
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> Shape:
        return self.pictures.shape[1], self.pictures.shape[2]


def check_counts(source: Path | str, counts: pd.Series, what: str = "examples") -> None:
    """Cross-validation needs two classes, and something of each in every fold."""
    if len(counts) < 2:
        found = f"only the class {counts.index[0]}" if len(counts) else "no labelled examples"
        raise DataError(f"{source} has {found}. Give at least two classes, with {FOLDS} or more examples each.")
    if (few := counts[counts < FOLDS]).size:
        listed = ", ".join(f"{name} has {count}" for name, count in few.items())
        raise DataError(
            f"{source} has too few {what} to learn from: {listed}. Give each class at least {FOLDS}, or leave it out."
        )


def _capped(names: np.ndarray, seed: int) -> tuple[np.ndarray, list[str]]:
    """The rows to use, and a note if some are not."""
    shuffled = pd.Series(names).sample(frac=1, random_state=seed)
    rows = np.sort(shuffled.groupby(shuffled).head(MAX_PER_CLASS).index)
    return rows, [f"Used {MAX_PER_CLASS} examples of each larger class, drawn at random."] * (len(rows) < len(names))


def _photo_shape(paths: list[Path]) -> Shape:
    """Small, long pictures are modules cut from an orthomosaic. Others are photos."""
    sample = (read_photo(path) for path in paths[:: max(1, len(paths) // SIZE_SAMPLE)])
    short, long = np.median([sorted(photo.shape[:2]) for photo in sample if photo is not None] or [[1, 1]], axis=0)
    are_crops = long >= 1.5 * short and long <= 1.25 * CROP_SHAPES[-1][0]
    return nearest_shape(CROP_SHAPES if are_crops else PHOTO_SHAPES, (long, short))


def from_folder(folder: Path, shape: Shape | None, seed: int, progress: Progress) -> Examples:
    """A photo's class is the subfolder that it is in, however deep. Damaged ones are left out, and named."""
    everything = list_photos(folder)
    paths = [path for path in everything if path.parent != folder]
    if not paths:
        raise DataError(f"{folder} has no subfolders of photos. Sort the photos into one subfolder per class.")
    names = np.array([path.relative_to(folder).parts[0] for path in paths])
    rows, notes = _capped(names, seed)
    if loose := len(everything) - len(paths):
        notes.append(f"Left out {loose} photos that are in no subfolder of {folder}.")
    paths, names = [paths[row] for row in rows], names[rows]
    pictures = np.zeros((len(paths), *(shape or _photo_shape(paths)), 3), np.uint8)
    read = np.zeros(len(paths), bool)
    for row, path in enumerate(paths):
        progress("Reading photos", row / len(paths))
        if (photo := read_photo(path)) is not None:
            pictures[row], read[row] = fitted(photo, pictures.shape[1:3]), True
    if damaged := [paths[row] for row in np.flatnonzero(~read)]:
        if (pd.Series(read).groupby(names).sum() < FOLDS).any():
            raise DataError(f"{unreadable(damaged)} Each class needs at least {FOLDS} photos.")
        notes.append(unreadable(damaged))
    empty = sorted({sub.name for sub in folder.glob("[!.]*") if sub.is_dir()} - set(names))
    notes += [f"Left out {folder / name}, which holds no photos." for name in empty]
    return Examples(folder, pictures[read], names[read], notes=(*notes, *other_formats(folder)))


def _class_column(layer: pd.DataFrame, path: Path, wanted: str | None) -> str:
    columns = {name.lower(): name for name in layer.columns.drop("geometry")}
    usual = [name for name in CLASS_COLUMNS if name in columns and layer[columns[name]].notna().any()]
    candidates = [wanted.lower()] if wanted else usual[:1] or list(columns)
    if len(candidates) != 1 or candidates[0] not in columns:
        listed = ", ".join(columns.values()) or "none"
        raise LayerError(
            f"{path} has no column {wanted or 'class'} (its columns: {listed}). Name the one that holds each "
            "module's class with --class-column."
        )
    return columns[candidates[0]]


def _shifts_m(layer: pd.DataFrame, polygons: Path, frame: Frame) -> tuple[np.ndarray, list[str]]:
    """An inspection's modules lie on the thermal raster, and its tables say where the RGB one shows them.

    The shift is NaN for a table that was not aligned, and 0 for polygons of the user's own.
    """
    if not {"table_id", "thermal_class", "fault_note"} <= set(layer):
        return np.zeros((len(layer), 2)), []
    try:
        tables = read_polygons(polygons, frame, layer="tables").drop_duplicates("table_id").set_index("table_id")
        shifts_m = tables.reindex(index=layer["table_id"], columns=SHIFT_COLUMNS).to_numpy(float)
    except LayerError:
        shifts_m = np.full((len(layer), 2), np.nan)
    if np.isnan(shifts_m).all():
        return np.zeros_like(shifts_m), [
            f"The modules in {polygons} were taken to lie on the RGB raster as they are. If it is off the thermal one, "
            "the model is wrong: inspect with both, and train on that GeoPackage itself, not a selection or an export."
        ]
    lost = np.isnan(shifts_m[:, 0]).sum()
    return shifts_m, [f"Left out {lost} modules with which the RGB raster is not aligned."] * bool(lost)


def from_raster(
    path: Path, polygons: Path, column: str | None, shape: Shape | None, seed: int, progress: Progress
) -> Examples:
    """The polygons lie on the modules as this raster shows them, or are an inspection's. Unclassed ones are skipped."""
    (raster,) = open_rgb([path], ())
    layer = read_polygons(polygons, raster.frame)
    column = _class_column(layer, polygons, column)
    layer = layer[layer[column].notna() & (layer[column].astype(str).str.strip() != "")]
    shifts_m, shift_notes = _shifts_m(layer, polygons, raster.frame)
    aligned = np.isfinite(shifts_m[:, 0])
    layer, shifts_m = layer[aligned], shifts_m[aligned]
    names = layer[column].convert_dtypes().astype(str).str.strip().to_numpy(str)
    check_counts(polygons, pd.Series(names).value_counts())
    rows, notes = _capped(names, seed)
    corners, names = upright(quads(layer.geometry.to_numpy()[rows]) + shifts_m[rows, None]), names[rows]
    shape = shape or crop_shape(CROP_SHAPES, corners, raster.gsd_m, 0)
    pictures, covered = np.zeros((len(corners), *shape, 3), np.uint8), np.zeros(len(corners), bool)
    tasks = crop_tasks(raster, corners, shape)
    for done, part in enumerate(tasks):
        progress("Cutting out modules", done / len(tasks))
        pictures[part], valid = read_crops(raster, corners[part], shape)
        covered[part] = covered_share(valid, 0) >= MIN_COVERED_SHARE
    if not covered.any():
        raise DataError(f"No polygon of {polygons} lies on {path}. Check that both show the same plant.")
    if not covered.all():
        notes.append(f"Left out {(~covered).sum()} polygons that {path} doesn't cover.")
    return Examples(polygons, pictures[covered], names[covered], raster.gsd_m, (*shift_notes, *notes))

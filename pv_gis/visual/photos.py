"""Folders of close-ups: finding and reading the photos, and `pv-gis classify`."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from ..errors import DataError, OutputError
from ..files import FORMULA, check_output, for_spreadsheets
from ..jobs import Summary
from ..options import ClassifyOptions
from ..work import Progress, start_work
from .model import NO_MODULE, fitted, load_model, nearest_shape

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
# Photos too, from phones and in raw, but none that OpenCV can decode.
OTHER_SUFFIXES = (".heic", ".heif", ".dng", ".cr2", ".cr3", ".nef", ".arw")


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Those in a folder and its subfolders, without hidden ones such as macOS's `._photo.jpg`."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in suffixes
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def list_photos(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise DataError(
            f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}. Give a folder of photos."
        )
    photos = _files(folder, SUFFIXES)
    if not photos:
        raise DataError(f"{folder} holds no photos. Give a folder with {', '.join(SUFFIXES)} files.")
    return photos


def read_photo(path: Path) -> np.ndarray | None:
    """uint8 RGB, turned as the camera noted; None for a file that is damaged or no picture."""
    try:
        # `cv2.imread` can't open every name on Windows.
        photo = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except (OSError, cv2.error):
        return None
    if photo is not None and photo.dtype != np.uint8:
        # A 12-bit camera fills only part of a 16-bit file's range, and floats end at 1.
        white = 2 ** np.ceil(np.log2(max(float(np.nanmax(photo)), 1)))
        photo = cv2.convertScaleAbs(photo, alpha=255 / white)
    return None if photo is None else cv2.cvtColor(photo, cv2.COLOR_BGR2RGB)


def _listed(photos: list[Path]) -> str:
    return ", ".join(map(str, photos[:5])) + (f" and {len(photos) - 5} more" if len(photos) > 5 else "")


def unreadable(photos: list[Path]) -> str:
    """The sentence on photos that were left out."""
    return f"Can't read {_listed(photos)}: damaged, or no picture. Copy from the camera again, or delete."


def other_formats(folder: Path) -> list[str]:
    """The sentence on photos that `list_photos` passes over, if there are any."""
    others = _files(folder, OTHER_SUFFIXES)
    return [f"Left out {_listed(others)}: HEIC and raw photos are not read. Export them as JPEG."] * bool(others)


def _classify(model: Path | None, path: Path) -> tuple[str | None, float, bool]:
    photo, known = read_photo(path), load_model(model)
    if photo is None:
        return None, np.nan, False
    (chances,), (novelty,) = known.predict(fitted(photo, nearest_shape(known.shapes, photo.shape[:2]))[None])
    best = np.argmax(np.where(np.array(known.classes) == NO_MODULE, -1, chances))
    return known.classes[best], round(float(chances[best]), 3), novelty > 1 or best != chances.argmax()


def run_classify(options: ClassifyOptions, progress: Progress) -> Summary:
    """Write each photo's best class. A photo that can't be read gets an empty row, and is named in the summary."""
    photos = list_photos(options.photos)
    load_model(options.model)
    check_output(options.output, options.inputs())
    with start_work(progress) as work:
        rows = list(work.map("Naming faults", partial(_classify, options.model), photos))
    table = pd.DataFrame(rows, columns=["fault_class", "fault_confidence", "strange"])
    table.insert(0, "file", [path.relative_to(options.photos).as_posix() for path in photos])
    strange, damaged = (
        [photos[row] for row in np.flatnonzero(which)] for which in (table.pop("strange"), table.fault_class.isna())
    )
    if len(damaged) == len(photos):
        raise DataError(unreadable(damaged))
    # So that a spreadsheet takes neither for a formula. The path stays one that opens the photo.
    table = table.replace({"file": FORMULA, "fault_class": FORMULA}, {"file": "./", "fault_class": "'"}, regex=True)
    try:
        options.output.write_bytes(for_spreadsheets(table.to_csv(index=False)))
    except OSError as error:
        raise OutputError(f"{options.output} can't be written: {error}. Close it, or choose another place.") from error
    counts = table.fault_class.value_counts()
    by_class = ", ".join(f"{count} {name}" for name, count in counts.items())
    lines = [
        f"{counts.sum()} photo{'s' * (len(photos) - len(damaged) > 1)}: {by_class}.",
        *other_formats(options.photos),
    ]
    if strange:
        lines.append(f"Unlike anything that the model knows, so the class is a guess: {_listed(strange)}.")
    if damaged:
        lines.append(unreadable(damaged))
    return Summary([*lines, f"Wrote {options.output}"], {"photos": int(counts.sum()), "unreadable": len(damaged)})

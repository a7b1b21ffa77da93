"""From a file's bands to values and a validity mask."""

from __future__ import annotations

import threading
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from ..errors import RasterError
from .palettes import Palette

# Decoded pixels are kept in `cells`. GDAL's own cache, 5 % of the machine's memory by default, would only repeat them.
GDAL_CACHE_BYTES = 32 << 20
OPEN_FILES_PER_THREAD = 4
# No camera or unit comes near these, and the fills that exporters forget to declare (-9999, 2**32, 3e38) lie beyond.
ANY_VALUE = (-9000.0, 1e9)
# JPEG leaves ripples this high in a plain border, and a fringe this wide where it meets the picture.
BORDER_TOLERANCE = 8
FRINGE_PX = 3

_thread = threading.local()
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def open_dataset(path: Path, overview: int | None = None) -> DatasetReader:
    set_gdal_config("GDAL_CACHEMAX", GDAL_CACHE_BYTES)
    return rasterio.open(path, sharing=False, **({} if overview is None else {"overview_level": overview}))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file when GDAL can't decode it."""
    try:
        yield
    except RasterioError as error:
        raise RasterError(
            f"{path} is damaged or cut short, so its pixels can't be read. Copy or export it again."
        ) from error


def read_bands(dataset: DatasetReader, bands: Sequence[int], window: Window) -> np.ndarray:
    """(bands, H, W). In one call where their types allow, so that interleaved bands are decoded once."""
    if len({dataset.dtypes[band - 1] for band in bands}) == 1:
        return dataset.read(list(bands), window=window)
    return np.stack([dataset.read(band, window=window) for band in bands])


def near(raw: np.ndarray, level: int) -> np.ndarray:
    """Where all of (bands, ...) 8-bit values are black (`level` 0) or white (255)."""
    return (raw.min(axis=0) >= level - BORDER_TOLERANCE) if level else (raw.max(axis=0) <= BORDER_TOLERANCE)


@dataclass(frozen=True)
class Border:
    """Black or white around an 8-bit picture. Saturated modules and hot spots are told from it by being narrower."""

    level: int
    width_px: int  # odd


@dataclass(frozen=True, eq=False)
class Pixels:
    """How to read one file. It holds no handle, so it can go to any thread or machine."""

    path: Path
    shape: tuple[int, int]  # rows, columns
    block: tuple[int, int]  # what the file decodes at a time
    bands: tuple[int, ...]  # one, or red, green and blue
    alpha: int | None = None
    masked: bool = False  # it has a mask band
    nodata: tuple[float, ...] = ()
    limits: tuple[float, float] = ANY_VALUE  # raw values beyond them are fill
    border: Border | None = None
    colour: bool = False  # values are uint8 RGB, not float32
    white: float = 255.0  # in colour bands that are not 8-bit
    lookup: np.ndarray | None = None  # the value of each index of a colour table
    palette: Palette | None = None
    gain: float = 1.0
    offset: float = 0.0
    overview: int | None = None  # the level that is read instead of the full resolution
    # Caches go by this, not by the path: a file may be written anew between two runs in one process.
    key: str = field(init=False, default_factory=lambda: uuid.uuid4().hex)

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The values in a window, 0 where they are not valid, and where they are."""
        if not hasattr(_thread, "open"):
            _thread.open = lru_cache(OPEN_FILES_PER_THREAD)(lambda key, *file: open_dataset(*file))
        with reading(self.path):
            dataset = _thread.open(self.key, self.path, self.overview)
            raw = read_bands(dataset, [*self.bands, self.alpha] if self.alpha else self.bands, window)
            raw, valid = raw[: len(self.bands)], self.valid(raw[: len(self.bands)], raw[-1])
            if self.masked:
                valid &= dataset.read_masks(1, window=window) > 0
            if self.border:
                valid &= ~self._in_border(dataset, window, self.border)
        if valid.all():
            return self.decode(raw), valid
        np.copyto(raw, 0, where=~valid)
        values = self.decode(raw)
        np.copyto(values, 0, where=~valid[..., None] if self.colour else ~valid)
        return values, valid

    def valid(self, raw: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """Where (bands, H, W) raw values are data, as far as they and the alpha band tell."""
        valid = alpha > 0 if self.alpha else np.ones(raw.shape[1:], dtype=bool)
        for nodata in self.nodata:
            valid &= (raw != nodata).any(axis=0)
        low, high = self.limits
        if raw.dtype != np.uint8:
            for band in raw:
                valid &= band > low
                valid &= band < high
        return valid

    def decode(self, raw: np.ndarray) -> np.ndarray:
        """(bands, H, W) raw values as (H, W) temperatures or intensities, or as (H, W, 3) RGB. May reuse `raw`."""
        if self.lookup is not None:
            values = self.lookup[raw[0]]
        elif len(raw) == 3:
            rgb = raw if raw.dtype == np.uint8 else (raw * (255 / self.white)).clip(0, 255).round().astype(np.uint8)
            values = self.palette.decode(rgb) if self.palette else cv2.merge(list(rgb))
        else:
            values = raw[0].astype(np.float32, copy=False)
        if (self.gain, self.offset) != (1, 0):
            values *= self.gain
            values += self.offset
        return values

    def _in_border(self, dataset: DatasetReader, window: Window, border: Border) -> np.ndarray:
        """Where a square of the border's width fits into its colour, or into that and what lies beyond the raster."""
        margin = border.width_px + FRINGE_PX
        top, left = max(window.row_off - margin, 0), max(window.col_off - margin, 0)
        y, x = window.row_off - top, window.col_off - left
        around = Window(left, top, x + window.width + margin, y + window.height + margin)
        plain = near(read_bands(dataset, self.bands, around), border.level)
        if plain.any():
            square = partial(cv2.boxFilter, ddepth=cv2.CV_32S, ksize=(border.width_px,) * 2, normalize=False)
            fits = square(np.pad(~plain, margin).view(np.uint8)) == 0
            covered = square(fits.view(np.uint8))[margin:-margin, margin:-margin] > 0
            plain = cv2.dilate(covered.view(np.uint8), np.ones((2 * FRINGE_PX + 1,) * 2, np.uint8)).view(bool)
        return plain[y : y + window.height, x : x + window.width]

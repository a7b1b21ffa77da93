"""From a file's bands to values and a validity mask."""

from __future__ import annotations

import threading
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from ..errors import RasterError

# Decoded pixels are kept in `cells`. GDAL's own cache, 5 % of the machine's memory by default, would only repeat them.
GDAL_CACHE_BYTES = 32 << 20
OPEN_FILES_PER_THREAD = 4
# No camera or unit comes near these, and the fills that exporters forget to declare (-9999, 2**32, 3e38) lie beyond.
LOWEST_VALUE, HIGHEST_VALUE = -9000.0, 1e9

_thread = threading.local()
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def open_dataset(path: Path) -> DatasetReader:
    set_gdal_config("GDAL_CACHEMAX", GDAL_CACHE_BYTES)
    return rasterio.open(path, sharing=False)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file when GDAL can't decode it."""
    try:
        yield
    except RasterioError as error:
        raise RasterError(
            f"{path} is damaged or cut short, so its pixels can't be read ({error.__cause__ or error}). "
            "Copy or export it again."
        ) from error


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
    lookup: np.ndarray | None = None  # the values of a colour table's indices
    gain: float = 1.0
    offset: float = 0.0
    # Caches go by this, not by the path: a file may be written anew between two runs in one process.
    key: str = field(init=False, default_factory=lambda: uuid.uuid4().hex)

    @property
    def colour(self) -> bool:
        """Whether values are uint8 RGB. If not, they are float32."""
        return len(self.bands) == 3

    def dataset(self) -> DatasetReader:
        """This thread's handle on the file."""
        if not hasattr(_thread, "open"):
            _thread.open = lru_cache(OPEN_FILES_PER_THREAD)(lambda path, key: open_dataset(path))
        return _thread.open(self.path, self.key)

    def read(self, window: Window, dataset: DatasetReader | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The values in a window, 0 where they are not valid, and where they are."""
        with reading(self.path):
            dataset = dataset or self.dataset()
            # In one call, so that interleaved bands are decoded once.
            raw = dataset.read([*self.bands, self.alpha] if self.alpha else list(self.bands), window=window)
            valid = raw[-1] > 0 if self.alpha else np.ones(raw.shape[1:], dtype=bool)
            if self.masked:
                valid &= dataset.read_masks(self.bands[0], window=window) > 0
        raw = raw[: len(self.bands)]
        for nodata in self.nodata:
            valid &= (raw != nodata).any(axis=0)
        if raw.dtype.kind != "u" and not LOWEST_VALUE < raw.min() <= raw.max() < HIGHEST_VALUE:
            valid &= ((raw > LOWEST_VALUE) & (raw < HIGHEST_VALUE)).all(axis=0)
        if not valid.all():
            np.copyto(raw, 0, where=~valid)
        return self._decode(raw, valid), valid

    def _decode(self, raw: np.ndarray, valid: np.ndarray) -> np.ndarray:
        if self.colour:
            return cv2.merge(list(raw))
        values = raw[0].astype(np.float32, copy=False)
        if (self.gain, self.offset) != (1, 0):
            values *= self.gain
            values += self.offset
            values *= valid
        return values

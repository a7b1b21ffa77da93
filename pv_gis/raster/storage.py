"""What a file's index tells without decoding it: whether it is whole, its blocks, and where it has anything to show."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from xml.etree.ElementTree import Element, fromstring  # nosec B405

import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from ..errors import RasterError
from .pixels import open_dataset

# TIFF's tags for the offsets and byte counts of tiles, and of strips; and its integer types.
_BLOCK_TAGS = ((324, 325), (273, 279))
_INTEGERS = {3: "u2", 4: "u4", 16: "u8"}
MAX_DIRECTORIES = 64
# Empty blocks differ only at the right edge, the bottom edge, and between bands.
KINDS_OF_FLAT_BLOCK = 6
# A block of one value shrinks at least this much.
FLAT_SHRINK = 20
VRT_BLOCK = (512, 512)


@dataclass(frozen=True)
class Storage:
    block: tuple[int, int]  # rows and columns that are decoded together
    boxes: np.ndarray  # (N, 4) left, top, right and bottom: outside them every block is of one value


def _directories(file: BinaryIO) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The offsets and byte counts of the blocks of each image in a TIFF: the raster, then masks and overviews."""
    order = "<" if file.read(2) == b"II" else ">"

    def take(layout: str) -> tuple:
        return struct.unpack(order + layout, file.read(struct.calcsize(order + layout)))

    count, pointer = ("Q", "Q") if take("H") == (43,) else ("H", "I")
    width = struct.calcsize(order + pointer)

    def array(kind: int, length: int, field: bytes) -> np.ndarray:
        dtype = np.dtype(order + _INTEGERS[kind])
        if length * dtype.itemsize > width:
            file.seek(*struct.unpack(order + pointer, field))
            field = file.read(length * dtype.itemsize)
        return np.frombuffer(field, dtype, length).astype(np.int64)

    file.seek(width)
    (start,) = take(pointer)
    for _ in range(MAX_DIRECTORIES):
        file.seek(start)
        tags = {tag: entry for tag, *entry in (take(f"HH{pointer}{width}s") for _ in range(*take(count)))}
        (start,) = take(pointer)
        yield from ((array(*tags[a]), array(*tags[b])) for a, b in _BLOCK_TAGS if a in tags and b in tags)
        if not start:
            return


def _tiff_boxes(dataset: DatasetReader, path: Path) -> np.ndarray:
    cut_short = RasterError(f"{path} is cut short: its end is missing. Copy, download or export it again.")
    with path.open("rb") as file:
        try:
            images = list(_directories(file))
        except (struct.error, ValueError, KeyError, OSError) as error:
            raise cut_short from error
        if not images or any((offsets + sizes).max() > path.stat().st_size for offsets, sizes in images):
            raise cut_short
        offsets, sizes = images[0]
        height, width = dataset.block_shapes[0]
        grid = (-(-dataset.height // height), -(-dataset.width // width))
        if len(sizes) not in (np.prod(grid), np.prod(grid) * dataset.count):
            return _whole(dataset)  # GDAL shows one huge strip as many

        def content(block: int) -> bytes:
            file.seek(offsets[block])
            return file.read(sizes[block])

        flat = sizes == 0
        block_bytes = height * width * np.dtype(dataset.dtypes[0]).itemsize * dataset.count
        small, counts = np.unique(sizes[~flat & (sizes < block_bytes / FLAT_SHRINK)], return_counts=True)
        for size in small[np.argsort(-counts)[:KINDS_OF_FLAT_BLOCK]]:
            blocks = np.flatnonzero(sizes == size)
            _, row, column = np.unravel_index(blocks[0], (dataset.count, *grid))
            if is_flat(dataset.read(window=Window(column * width, row * height, width, height))):
                model = content(blocks[0])
                flat[blocks] = [content(block) == model for block in blocks.tolist()]
    # Runs of blocks in a row make one box.
    row, edge = np.nonzero(np.diff(~flat.reshape(-1, *grid).all(axis=0), axis=1, prepend=False, append=False))
    boxes = np.column_stack([edge[::2] * width, row[::2] * height, edge[1::2] * width, (row[::2] + 1) * height])
    # So do equal runs in rows that follow each other, as strips have them.
    first = np.flatnonzero((boxes[:, :3] != np.roll(boxes, 1, axis=0)[:, [0, 3, 2]]).any(axis=1))
    boxes = np.column_stack([boxes[first, :3], boxes[np.roll(first, -1) - 1, 3]])
    return np.minimum(boxes, _whole(dataset)[:, [2, 3, 2, 3]])


def is_flat(raw: np.ndarray) -> bool:
    """Whether each of (bands, H, W) holds one value, which may be NaN."""
    return bool(((raw == raw[:, :1, :1]) | ((raw != raw) & (raw[:, :1, :1] != raw[:, :1, :1]))).all())


def _whole(dataset: DatasetReader) -> np.ndarray:
    return np.array([[0, 0, dataset.width, dataset.height]])


def _rectangle(element: Element) -> tuple[np.ndarray, np.ndarray]:
    """The origin and the size of a VRT's rectangle, each twice, to go with boxes."""
    x, y, width, height = (float(element.attrib[name]) for name in ("xOff", "yOff", "xSize", "ySize"))
    return np.array([x, y, x, y]), np.array([width, height, width, height])


def _vrt_storage(dataset: DatasetReader, path: Path, known: dict[Path, tuple[Storage, bool] | None]) -> Storage:
    boxes, block = [], VRT_BLOCK
    # The XML is as GDAL writes it out, not the user's text, so it holds no entities.
    for source in fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"]).iterfind(".//SourceFilename/.."):  # nosec B314
        name = source.findall("SourceFilename")[0]
        part = (path.parent if name.get("relativeToVRT") == "1" else Path()) / (name.text or "")
        if part not in known:
            if not part.is_file():
                raise RasterError(f"{path} is made of other files, and {part} is missing. Put it back, or rebuild it.")
            known[part] = None
            with open_dataset(part) as opened:
                storage = read_storage(opened, part, known)
                known[part] = storage, storage.block[1] >= opened.width > VRT_BLOCK[1]
        if (entry := known[part]) is None:
            raise RasterError(f"{path} is made of itself. Build the VRT again from the files that it should join.")
        storage, in_strips = entry
        if in_strips:
            block = (storage.block[0], dataset.width)
        taken, put = source.find("SrcRect"), source.find("DstRect")
        if taken is None or put is None:
            boxes.append(_whole(dataset))
        else:
            (origin, size), (new_origin, new_size) = _rectangle(taken), _rectangle(put)
            boxes.append((storage.boxes - origin).clip(0, size) * new_size / size + new_origin)
    inside = np.vstack(boxes or [_whole(dataset)]).clip(0, _whole(dataset)[:, [2, 3, 2, 3]])
    return Storage(block, inside[(inside[:, 2:] > inside[:, :2]).all(axis=1)])


def read_storage(dataset: DatasetReader, path: Path, known: dict | None = None) -> Storage:
    """How an open file is stored. Refuses one that is cut short, or a VRT that lacks a part."""
    if dataset.driver == "VRT":
        return _vrt_storage(dataset, path, {} if known is None else known)
    return Storage(
        dataset.block_shapes[0], _tiff_boxes(dataset, path) if dataset.driver == "GTiff" else _whole(dataset)
    )

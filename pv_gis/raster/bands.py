"""What a file's bands mean: which hold the picture, which pixels are fill, and how values become temperatures."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from ..errors import OptionError, RasterError
from .palettes import GREY, Palette, find_palette
from .pixels import Border, Pixels, near
from .sample import Sample, has_mask_band
from .units import COUNTS, DEGREES, NO_TEMPERATURES, Scale, find_scale, polarity

# What exporters write outside the footprint without declaring it, besides what `Pixels.limits` rules out.
USUAL_FILLS = (0, -1, -99, -100, -273, -273.15, -999, 255, 9999, 32767, 65535)
# Larger than any module, so that a saturated one is not taken for a border.
BORDER_WIDTH_M = 2.6
# Beyond what any thermal camera measures.
MEASURABLE_C = (-100.0, 1500.0)
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_SWAPPED = "Were the thermal and the RGB orthomosaic swapped?"


def _alpha_band(dataset: DatasetReader, sample: Sample) -> int | None:
    """The band that is called alpha, in any type, or a last one that is only on or off."""
    if ColorInterp.alpha in dataset.colorinterp[1:]:
        return dataset.colorinterp.index(ColorInterp.alpha, 1) + 1
    last = sample.raw[-1]
    is_switch = last.max() in (1, 255, 65535) and ((last == 0) | (last == last.max())).mean() > 0.98
    return dataset.count if dataset.count in (2, 4) and is_switch else None


def _colour_bands(dataset: DatasetReader) -> tuple[int, ...]:
    named = set(_RGB) <= set(dataset.colorinterp)
    return tuple(dataset.colorinterp.index(colour) + 1 for colour in _RGB) if named else (1, 2, 3)


def _fills(raw: np.ndarray, rim: np.ndarray) -> list[float]:
    """The usual fills that lie flat on the rim, or are far more common in `raw` than the values next to them."""
    found, some = [], raw[::5].astype(np.float32)
    for fill in USUAL_FILLS:
        same = some == np.float32(fill)
        share = same.sum() / max(len(some), 1)
        if share > 0.2 or (rim.astype(np.float32) == np.float32(fill)).all(axis=(0, 2)).sum() > 1:
            found.append(fill)
        elif share > 0.001:
            reach = 0.05 * np.ptp(np.percentile(some[~same], [2, 98]))
            if (np.abs(some[~same] - fill) <= reach).sum() < 0.1 * same.sum():
                found.append(fill)
    return found


def _border(rim: np.ndarray, gsd_m: float) -> Border | None:
    """Black or white along a whole side, or at most of the corners and half of the rim. Saturation is never so tidy."""
    for level in (0, 255):
        plain = near(rim, level).all(axis=1)
        sides = plain.reshape(4, 4).all(axis=1) & np.roll(plain[::4], -1)
        if sides.any() or (plain[::4].sum() >= 3 and plain.mean() >= 0.5):
            return Border(level, round(BORDER_WIDTH_M / gsd_m) | 1)
    return None


def _with_validity(pixels: Pixels, dataset: DatasetReader, sample: Sample, gsd_m: float) -> tuple[Pixels, np.ndarray]:
    """The pixels with their no-data, fill and border, and where the sample is valid."""
    rows = np.subtract(pixels.bands, 1)
    raw, rim, nodata = sample.raw[rows], sample.rim[rows], dataset.nodatavals[rows[0]]
    declared = [] if nodata is None or not pixels.limits[0] < nodata < pixels.limits[1] else [nodata]
    if dataset.colorinterp[0] == ColorInterp.palette:
        declared += [index for index, (*_, opacity) in dataset.colormap(1).items() if not opacity]
    pixels = replace(pixels, masked=has_mask_band(dataset), nodata=tuple(declared))
    alpha_row = (pixels.alpha or 1) - 1
    valid = pixels.valid(raw, sample.raw[alpha_row]) & sample.unmasked
    rim_valid = (pixels.valid(rim, sample.rim[alpha_row]) & sample.rim_unmasked).all(axis=1)
    if raw.dtype != np.uint8:
        fills = _fills(raw[0][valid & (raw == raw[0]).all(axis=0)], rim[:, rim_valid])
        pixels = replace(pixels, nodata=(*declared, *fills))
        valid &= pixels.valid(raw, sample.raw[alpha_row])
        if len(rows) == 3:
            brightest = raw.max(where=valid, initial=0).item()
            pixels = replace(pixels, white=next((w for w in (1, 255, 4095, 16383) if brightest <= w), 65535))
    else:
        # JPEG doesn't keep a no-data value exactly, so it is no better than none.
        lossy = "JPEG" in dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", dataset.driver)
        if (rim_valid.all() or (lossy and declared)) and (border := _border(rim, gsd_m)):
            pixels = replace(pixels, border=border, nodata=() if lossy else pixels.nodata)
            valid &= ~near(raw, border.level)
    return pixels, valid


def _palette(pixels: Pixels, sample: Sample, valid: np.ndarray, table: np.ndarray | None) -> Palette | None:
    raw = sample.raw[np.subtract(pixels.bands, 1)].reshape(len(pixels.bands), 1, -1)
    return (
        find_palette(replace(pixels, lookup=table).decode(raw.compress(valid.ravel(), axis=2))[0])
        if valid.any()
        else GREY
    )


def _colour_table(dataset: DatasetReader) -> np.ndarray | None:
    if dataset.colorinterp[0] != ColorInterp.palette or dataset.dtypes[0] != "uint8":
        return None
    table = dataset.colormap(1)
    return np.array([table.get(index, (0, 0, 0))[:3] for index in range(256)], dtype=np.uint8)


def _thermal_bands(dataset: DatasetReader, sample: Sample, alpha: int | None) -> tuple[int, ...]:
    others = [band for band in dataset.indexes if band != alpha]
    for band in others:
        if len(others) > 1 and re.search("lwir|therm|temp", dataset.descriptions[band - 1] or "", re.IGNORECASE):
            return (band,)
    if len(others) == 1 or all(np.array_equal(sample.raw[0], band, equal_nan=True) for band in sample.raw[1:3]):
        return (1,)
    if len(others) == 3:
        return _colour_bands(dataset)
    raise RasterError(
        f"{dataset.name} has {len(others)} bands, and none is named as the thermal one. "
        "Export the thermal band alone, for example with Rearrange Bands in QGIS."
    )


def _from_colours(
    pixels: Pixels, dataset: DatasetReader, palette: Palette | None, table: np.ndarray | None, unit: str | None
) -> tuple[Pixels, Scale]:
    if palette is None and unit not in ("white-hot", "black-hot"):
        raise RasterError(
            f"{pixels.path} is a true-colour picture, not a thermal one. {_SWAPPED} Give the thermal one first, and "
            "the RGB one with --rgb. If it is thermal after all, --unit white-hot reads it by its brightness."
        )
    palette = palette or GREY
    if unit in DEGREES or unit in COUNTS:
        raise OptionError(
            f"{pixels.path} holds colours, which have no scale, so --unit {unit} can't apply. "
            "Leave out --unit, or export the temperatures as a single band."
        )
    if palette.table is GREY.table or unit == "black-hot":
        scale = polarity(dataset, 1, unit, "a grey picture" if palette is GREY else "in false colours")
    else:
        kind = f"like the {palette.name} palette" if palette.name else "of no known palette, with dark or blue as cold"
        scale = Scale(note=f"is in false colours ({kind}), which have no scale. {NO_TEMPERATURES}")
    if table is None:
        return replace(pixels, palette=palette), scale
    return replace(pixels, lookup=palette.decode(np.ascontiguousarray(table.T[:, None]))[0]), scale


def thermal_pixels(
    dataset: DatasetReader, block: tuple[int, int], sample: Sample, gsd_m: float, unit: str | None
) -> tuple[Pixels, Scale]:
    """How to read a thermal raster, and what its values then are."""
    alpha = _alpha_band(dataset, sample)
    pixels = Pixels(Path(dataset.name), dataset.shape, block, _thermal_bands(dataset, sample, alpha), alpha)
    pixels, valid = _with_validity(pixels, dataset, sample, gsd_m)
    table = _colour_table(dataset)
    # With a scale or a unit, a colour table is only how the values are shown.
    has_scale = dataset.scales[0] != 1 or dataset.offsets[0] != 0 or unit in DEGREES or unit in COUNTS
    if len(pixels.bands) == 3 or (table is not None and not has_scale):
        pixels, scale = _from_colours(pixels, dataset, _palette(pixels, sample, valid, table), table, unit)
    else:
        scale = find_scale(dataset, pixels.bands[0], sample.raw[pixels.bands[0] - 1], valid, gsd_m, unit)
    if scale.celsius:
        low, high = sorted((limit - scale.offset) / scale.gain for limit in MEASURABLE_C)
        pixels = replace(pixels, limits=(low, high))
    return replace(pixels, gain=scale.gain, offset=scale.offset), scale


def rgb_pixels(dataset: DatasetReader, block: tuple[int, int], sample: Sample, gsd_m: float) -> Pixels:
    """How to read an RGB raster. Refuses one that is not in true colour."""
    alpha, table = _alpha_band(dataset, sample), _colour_table(dataset)
    problem = "has no red, green and blue bands"
    if table is not None or dataset.count - bool(alpha) >= 3:
        bands = _colour_bands(dataset) if table is None else (1,)
        pixels = Pixels(Path(dataset.name), dataset.shape, block, bands, alpha, colour=True, lookup=table)
        pixels, valid = _with_validity(pixels, dataset, sample, gsd_m)
        palette = _palette(pixels, sample, valid, table) if valid.any() else None
        if palette is None or palette.name is None:
            return pixels
        problem = "is grey" if palette is GREY else f"is in false colours (like the {palette.name} palette)"
    raise RasterError(f"{dataset.name} {problem}, so it is no RGB orthomosaic. {_SWAPPED} If not, leave out --rgb.")

"""Whether a thermal raster's values are temperatures, and in which unit. Where that is in doubt, they are not."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pyproj import CRS
from rasterio.io import DatasetReader

from ..errors import RasterError

ZERO_K_C = -273.15
# Gain and offset to °C.
DEGREES = {"celsius": (1.0, 0.0), "kelvin": (1.0, ZERO_K_C), "fahrenheit": (5 / 9, -160 / 9)}
COUNTS = {"centikelvin": 0.01, "decikelvin": 0.1, "0.04k": 0.04, "0.4k": 0.4}
_SPELLINGS = {
    "celsius": "c|celsius|centigrade|cel|℃",
    "kelvin": "k|kelvins?",
    "fahrenheit": "f|fahrenheit|℉",
    "centikelvin": "ck|centikelvins?|0.01k",
    "decikelvin": "dk|decikelvins?|0.1k",
    "0.04k": "0.04k",
    "0.4k": "0.4k",
    "height": "m|met(er|re)s?|ft|foot|feet|ussurveyfoot",
}
# Modules are rated from -40 to 85 °C, so no plant's median lies beyond that.
POSSIBLE_MEDIAN_C = (-40.0, 90.0)
# Hot cells get hotter than this, but never fill a fiftieth of a raster.
POSSIBLE_HIGH_C = 130.0
# To take a unit from the range alone, the 2nd, 50th and 98th percentiles must be those of a plant in daylight.
# Raw 16-bit counts come near to centikelvin from below, and °F near to °C from above.
USUAL_C = {
    "celsius": ((-30, -15, -5), (55, 72, 85)),
    "kelvin": ((-30, -15, -5), (65, 80, 95)),
    "centikelvin": ((-15, 0, 5), (65, 80, 95)),
}
# Over 25 cm heights hardly bend, and within 8 m they differ by a table's height and a slope. In sunshine,
# temperatures vary more. Pairs of the most bend and the most spread: the second is smoother than any camera's noise.
NEAR_M, AROUND_M = 0.25, 8.0
SMOOTH = ((0.15, 3.5), (0.03, 6.0))
# Among trees, a surface model shows by its tables. A thermal raster's steps are larger, or its ground is rough.
PLANE_BEND_M, TABLE_STEP_M, TABLE_SPREAD_M, TABLE_SHARE = 0.2, (0.5, 3.5), 4.5, 0.1
ROUGH_BEND_M, ROUGH_SHARE = 0.5, 0.25
NO_TEMPERATURES = "Modules and patterns are found, but temperatures stay empty."


@dataclass(frozen=True)
class Scale:
    """From raw values to °C, or to intensities that are higher where it is warmer."""

    gain: float = 1.0
    offset: float = 0.0
    celsius: bool = False
    note: str | None = None


def _metadata(dataset: DatasetReader, band: int) -> dict[str, str]:
    tags = {key.lower(): value for key, value in (dataset.tags() | dataset.tags(band)).items()}
    return tags | {"band unit": dataset.units[band - 1] or "", "band description": dataset.descriptions[band - 1] or ""}


def _declared_unit(metadata: dict[str, str]) -> str | None:
    keys = ("band unit", "unit", "units", "unittype", "temperature_unit", "temperature_units")
    bracketed = re.findall(r"[(\[](.+?)[)\]]", metadata["band description"])
    for text in (*(metadata.get(key, "") for key in keys), *bracketed):
        word = re.sub(r"deg(rees?)?|[°º_\s]", "", text.lower())
        for unit, spellings in _SPELLINGS.items():
            if re.fullmatch(spellings, word):
                return unit
    return None


def _is_smooth(patches: np.ndarray, lag: int) -> bool:
    """Whether patches typically bend over `lag` pixels, and spread, as little as open ground's heights do."""
    bends = np.abs(np.diff(patches[..., ::lag], 2))
    if np.isnan(bends).all():
        return True
    return bool(np.less([np.nanmedian(bends), np.nanpercentile(_spreads(patches), 75)], SMOOTH).all(axis=1).any())


def _shows_tables(points: np.ndarray) -> bool:
    """Whether some patches are planes with a step of a table's height. Trees and buildings may fill the others."""
    bends = np.hstack([np.abs(np.diff(points, 2, axis)).reshape(len(points), -1) for axis in (1, 2)])
    seen = ~np.isnan(bends).all(axis=1)
    if not seen.any():
        return False
    usual, step = np.nanpercentile(bends[seen], [50, 98], axis=1)
    planes = (usual < PLANE_BEND_M) & (step > 5 * usual) & (_spreads(points[seen]) < TABLE_SPREAD_M)
    tables = planes & (step > TABLE_STEP_M[0]) & (step < TABLE_STEP_M[1])
    return bool(tables.mean() >= TABLE_SHARE and (usual > ROUGH_BEND_M).mean() < ROUGH_SHARE)


def _spreads(patches: np.ndarray) -> np.ndarray:
    return np.asarray(np.fmax.reduce(patches, axis=(1, 2)) - np.fmin.reduce(patches, axis=(1, 2)))


def _may_be_heights(raw: np.ndarray, valid: np.ndarray, gain: float, gsd_m: float) -> bool:
    lag, side = max(round(NEAR_M / gsd_m), 1), round(AROUND_M / gsd_m)
    patches = np.where(valid, raw, np.nan)[:, :side, :side].astype(np.float32) * np.float32(gain)
    return _is_smooth(patches[:, ::2], lag) or _shows_tables(patches[:, ::lag, ::lag])


def _to_celsius(unit: str, gain: float, offset: float) -> tuple[float, float]:
    """From raw values, given the file's own scale and offset. A unit of counts takes the place of those."""
    if unit in COUNTS:
        return COUNTS[unit], ZERO_K_C
    factor, zero = DEGREES[unit]
    return gain * factor, offset * factor + zero


def polarity(dataset: DatasetReader, band: int, unit: str | None, what: str, white: float = 255.0) -> Scale:
    """The scale of a picture that has no temperatures. `what` says what kind of picture it is."""
    declared = re.search(r"black[\s_-]?hot", " ".join(_metadata(dataset, band).values()), re.IGNORECASE)
    if unit == "black-hot" or (declared and unit != "white-hot"):
        return Scale(-1.0, white, note=f"is {what}, read as black-hot. {NO_TEMPERATURES}")
    hint = "" if unit else " If dark means warm in it, give --unit black-hot."
    return Scale(note=f"is {what}, read as white-hot. {NO_TEMPERATURES}{hint}")


def find_scale(
    dataset: DatasetReader, band: int, raw: np.ndarray, valid: np.ndarray, gsd_m: float, unit: str | None
) -> Scale:
    """The scale of a band, from `--unit`, else the metadata, else the range of `raw`, a sample's patches."""
    path, metadata = Path(dataset.name), _metadata(dataset, band)
    gain, offset = dataset.scales[band - 1], dataset.offsets[band - 1]
    scaled = (gain, offset) != (1, 0)
    stated = unit or _declared_unit(metadata)
    if not valid.any():
        return Scale(note="holds no data where it was sampled, so its unit is unknown.")
    values = raw[valid].astype(np.float32)
    if stated in ("white-hot", "black-hot") or (raw.dtype == np.uint8 and not scaled and not stated):
        return polarity(dataset, band, unit, "a grey picture", 255.0 if raw.dtype == np.uint8 else float(values.max()))
    levels = np.percentile(values[::3], [2, 50, 98]).astype(float)
    span = "values from {:g} to {:g}".format(*(levels[::2] * gain + offset).round(1))

    if stated and stated != "height":
        to_celsius = _to_celsius(stated, gain, offset)
        _, median_c, high_c = levels * to_celsius[0] + to_celsius[1]
        if POSSIBLE_MEDIAN_C[0] <= median_c <= POSSIBLE_MEDIAN_C[1] and high_c <= POSSIBLE_HIGH_C:
            return Scale(*to_celsius, celsius=True)
        note = f"has {span}, which no plant can have in {stated}. {NO_TEMPERATURES} Check the export, or --unit."
        return Scale(gain, offset, note=note)

    words = set(re.split("[^a-z]+", f"{path.stem} {metadata['band description']}".lower()))
    # GDAL gives every band of a raster in a compound CRS the unit of its heights.
    in_heights = stated == "height" and not (dataset.crs and len(CRS(dataset.crs.to_wkt()).axis_info) > 2)
    declared_heights = in_heights or bool(words & {"dsm", "dtm", "elevation"})
    if (declared_heights or words & {"dem", "height"}) and _may_be_heights(raw, valid, gain, gsd_m):
        raise RasterError(
            f"{path} is an elevation model: its values are heights. Give the thermal orthomosaic instead. "
            "If these are temperatures after all, give their unit with --unit."
        )
    # Whole degrees are too coarse for any camera: those are grey levels.
    whole = not scaled and (values == values.round()).all()
    for guess, (lowest, highest) in USUAL_C.items():
        to_celsius = _to_celsius(guess, gain, offset)
        celsius = levels * to_celsius[0] + to_celsius[1]
        if (celsius < lowest).any() or (celsius > highest).any() or (scaled if guess in COUNTS else whole):
            continue
        if declared_heights or _may_be_heights(raw, valid, to_celsius[0], gsd_m):
            note = f"has {span}, which may be grey levels or an elevation model's heights. {NO_TEMPERATURES}"
            return Scale(gain, offset, note=f"{note} If they are temperatures, give their unit with --unit.")
        return Scale(
            *to_celsius, True, f"doesn't state its unit. Its {span} were read as {guess}; --unit changes that."
        )
    note = f"has {span}, in no unit that can be told. {NO_TEMPERATURES} If you know the unit, give it with --unit."
    return Scale(gain, offset, note=note)

"""One scene, written as survey software writes it. A form is a choice of values, outside, position and storage."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from pyproj import CRS
from rasterio.enums import ColorInterp, Resampling
from rasterio.warp import calculate_default_transform, reproject

UTM = "EPSG:32633"
NORTH_UP = Affine(0.03, 0, 500_000, 0, -0.03, 4_500_000)
TEMPERATURES = ("celsius", "kelvin", "centikelvin", "scale and offset", "fahrenheit by metadata", "celsius thrice")
PICTURES = ("white-hot", "black-hot", "black-hot by metadata", "grey thrice", "iron", "plasma", "rainbow")
VALUES = (*TEMPERATURES, "counts", *PICTURES, "colour table")
FLOATS, INTEGERS, BYTES = "f", "ui", "b"
# Each with the types that can hold it.
OUTSIDES = {
    "nan": FLOATS,
    "undeclared nan": FLOATS,
    "-10000": FLOATS + "i",
    "-32767": FLOATS + "i",
    "0": FLOATS + INTEGERS + BYTES,
    "alpha": FLOATS + INTEGERS + BYTES,
    "float alpha over 2**32": FLOATS,
    "float alpha over 0": FLOATS,
    "mask": FLOATS + INTEGERS + BYTES,
    "impossible no-data": "u" + BYTES,
    "black border": FLOATS + INTEGERS + BYTES,
    "white border": "u" + BYTES,
}
PROJECTIONS = {
    "degrees": "EPSG:4326",
    "web mercator": "EPSG:3857",
    "us feet": "+proj=lcc +lat_1=40 +lat_2=42 +lat_0=39 +lon_0=14 +x_0=300000 +datum=WGS84 +units=us-ft",
}
POSITIONS = ("utm", *PROJECTIONS, "compound", "rotated", "south-up", "world file")
STORAGES = ("tiles", "strips", "bigtiff", "big-endian bands", "cog", "jpeg", "vrt", "odd path")


@dataclass(frozen=True)
class Form:
    values: str = "celsius"
    outside: str = "nan"
    position: str = "utm"
    storage: str = "tiles"

    @property
    def unit(self):
        return "black-hot" if self.values == "black-hot" else None

    @property
    def possible(self):
        kind = {"centikelvin": "u", "counts": "u", "scale and offset": "i"}.get(self.values)
        kind = kind or (FLOATS if self.values in TEMPERATURES else BYTES)
        if self.values == "colour table" and (self.outside == "alpha" or self.storage == "vrt"):
            return False
        if self.storage == "jpeg" and (self.values not in PICTURES or self.outside == "alpha"):
            return False
        # A mosaic of parts keeps neither a mask band nor a world file.
        if self.storage in ("vrt", "cog") and self.position == "world file":
            return False
        return kind in OUTSIDES[self.outside] and (self.storage, self.outside) != ("vrt", "mask")


def write(path, bands, transform=NORTH_UP, crs=UTM, **profile):
    bands = np.asarray(bands).reshape(-1, *np.shape(bands)[-2:])
    count, height, width = bands.shape
    with rasterio.open(path, "w", None, width, height, count, crs, transform, bands.dtype, **profile) as file:
        file.write(bands)
    return path


def ramp(*colours):
    """256 colours through evenly spaced ones."""
    stops = np.array([list(bytes.fromhex(colour)) for colour in colours])
    places = np.linspace(0, len(stops) - 1, 256)
    return np.column_stack([np.interp(places, range(len(stops)), c) for c in stops.T]).round().astype(np.uint8)


def opencv_palette(which):
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8), which)[:, 0, ::-1]


PALETTES = {
    "iron": ramp("000014", "20008c", "91009c", "cc2070", "ec6200", "fba800", "ffe030", "ffffff"),
    "plasma": opencv_palette(cv2.COLORMAP_PLASMA),
    "rainbow": opencv_palette(cv2.COLORMAP_JET),
}


def _placed(celsius, transform, position):
    height, width = celsius.shape
    if position == "south-up":
        return celsius[::-1], transform * Affine(1, 0, 0, 0, -1, height), UTM
    if position == "rotated":
        side = round(np.hypot(height, width))
        new = transform * Affine.translation(width / 2, height / 2) * Affine.rotation(27)
        crs, new, shape = UTM, new * Affine.translation(-side / 2, -side / 2), (side, side)
    elif position in PROJECTIONS:
        crs, bounds = PROJECTIONS[position], rasterio.transform.array_bounds(height, width, transform)
        new, *size = calculate_default_transform(UTM, crs, width, height, *bounds)
        shape = size[::-1]
    else:
        return celsius, transform, "EPSG:32633+5773" if position == "compound" else UTM
    moved = np.full(shape, np.nan, np.float32)
    grids = {"src_transform": transform, "src_crs": UTM, "dst_transform": new, "dst_crs": crs}
    reproject(celsius, moved, **grids, src_nodata=np.nan, dst_nodata=np.nan, resampling=Resampling.cubic)
    return moved, new, crs


def _encoded(celsius, values):
    """The bands, and what to set on the dataset."""
    low, high = np.nanpercentile(celsius, [0.01, 99.99])
    celsius = np.nan_to_num(celsius, nan=low)
    grey = ((celsius - low) / (high - low) * 254 + 1).clip(1, 255).round().astype(np.uint8)
    if values in PALETTES:
        return PALETTES[values][grey].transpose(2, 0, 1), {}
    one, settings = {
        "kelvin": (celsius + np.float32(273.15), {}),
        "centikelvin": ((celsius * 100 + 27315).round().astype(np.uint16), {}),
        "scale and offset": (((celsius + 20) / 0.04).round().astype(np.int16), {"scales": 0.04, "offsets": -20}),
        "fahrenheit by metadata": (celsius * np.float32(1.8) + 32, {"units": "°F"}),
        "counts": ((celsius * 23 + 7000).round().astype(np.uint16), {}),
        "black-hot": (-grey, {}),
        "black-hot by metadata": (-grey, {"descriptions": "Black Hot"}),
    }.get(values, (celsius if values in TEMPERATURES else grey, {}))
    return np.stack([one] * (3 if "thrice" in values else 1)), settings


def _mosaic(path):
    """A VRT of the file's left and right halves."""
    whole = path.with_suffix(".vrt")
    rasterio.shutil.copy(path, whole, driver="VRT")
    tree = ElementTree.parse(whole)
    with rasterio.open(path) as file:
        cut, halves = file.width // 2 + 7, []
        for name, left, width in (("left.tif", 0, cut), ("right.tif", cut, file.width - cut)):
            write(path.with_name(name), file.read(window=((0, file.height), (left, left + width))))
            halves.append((name, left, f'yOff="0" xSize="{width}" ySize="{file.height}"'))
    for band in tree.iterfind("VRTRasterBand"):
        band.remove(band.find("*[SourceFilename]"))
        for name, left, size in halves:
            source = f"""<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>
                <SourceBand>{band.get("band")}</SourceBand>
                <SrcRect xOff="0" {size}/><DstRect xOff="{left}" {size}/></SimpleSource>"""
            band.append(ElementTree.fromstring(source))
    tree.write(whole, encoding="utf-8")
    path.unlink()
    return whole


def write_form(folder: Path, celsius, transform, form: Form) -> Path:
    """`celsius`, a UTM image with NaN outside its footprint, in another form."""
    celsius, transform, crs = _placed(celsius, transform, form.position)
    outside = np.isnan(celsius)
    bands, settings = _encoded(celsius, form.values)
    white = np.iinfo(bands.dtype).max if bands.dtype.kind == "u" else 255
    fills = {"nan": np.nan, "undeclared nan": np.nan, "-10000": -10000, "-32767": -32767, "white border": white}
    bands[:, outside] = fill = (fills | {"float alpha over 2**32": 2**32}).get(form.outside, 0)
    meanings = [ColorInterp.red, ColorInterp.green, ColorInterp.blue] if len(bands) == 3 else [ColorInterp.gray]
    profile = {"nodata": fill} if form.outside in ("nan", "-10000", "-32767", "0") else {}
    if "alpha" in form.outside:
        bands, meanings = np.vstack([bands, [~outside * bands.dtype.type(white)]]), [*meanings, ColorInterp.alpha]
    profile |= {
        "strips": {"blockysize": 1, "compress": "lzw"},
        "bigtiff": {"tiled": True, "bigtiff": "yes"},
        "big-endian bands": {"endianness": "big", "interleave": "band", "compress": "packbits"},
        "jpeg": {"tiled": True, "compress": "jpeg", "jpeg_quality": 90}
        | ({"photometric": "ycbcr"} if len(bands) == 3 else {}),
    }.get(form.storage, {"tiled": True})
    path = folder / ("Süd Feld é 热成像 (1).tif" if form.storage == "odd path" else "survey.tif")
    if form.position == "world file":
        a, b, c, d, e, f = (transform * Affine.translation(0.5, 0.5))[:6]
        path.with_suffix(".tfw").write_text("\n".join(map(repr, (a, d, b, e, c, f))))
        path.with_suffix(".prj").write_text(CRS(crs).to_wkt("WKT1_ESRI"))
        transform = crs = None
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, bands.dtype, **profile) as file:
        if form.values == "colour table":
            # In no order, as after an optimiser.
            index = np.r_[0, np.random.default_rng(1).permutation(254) + 1, 255].astype(np.uint8)
            file.write_colormap(1, dict(zip(index.tolist(), map(tuple, PALETTES["iron"].tolist()), strict=True)))
            bands = index[bands]
        else:
            file.colorinterp = meanings
        for name, value in settings.items():
            setattr(file, name, [value] * count)
        file.write(bands)
        if form.outside == "mask":
            file.write_mask(~outside)
    if form.storage == "cog":
        rasterio.shutil.copy(path, path := folder / "cog.tif", driver="COG", level=1, compress="deflate")
    if form.outside == "impossible no-data":
        # rasterio refuses to write it.
        numbers = "".join(
            f'<PAMRasterBand band="{band + 1}"><NoDataValue>-10000</NoDataValue></PAMRasterBand>'
            for band in range(count)
        )
        Path(f"{path}.aux.xml").write_text(f"<PAMDataset>{numbers}</PAMDataset>")
    return _mosaic(path) if form.storage == "vrt" else path

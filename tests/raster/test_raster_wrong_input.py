"""Wrong input exits 2 with one message that names the file and the cause, and writes nothing."""

import shutil

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from raster_forms import NORTH_UP, UTM, Form, write, write_form

from pv_gis.cli import main
from pv_gis.errors import RasterError
from pv_gis.raster.source import open_thermal


def text(path, content):
    path.write_text(content)
    return path


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    return path


def vrt(path, side, source=""):
    place = f"<SRS>{UTM}</SRS><GeoTransform>{', '.join(map(str, NORTH_UP.to_gdal()))}</GeoTransform>"
    source = source and f'<SimpleSource><SourceFilename relativeToVRT="1">{source}</SourceFilename></SimpleSource>'
    band = f'<VRTRasterBand dataType="Float32" band="1">{source}</VRTRasterBand>'
    return text(path, f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{place}{band}</VRTDataset>')


def rgb_at(path, survey, transform, crs=UTM):
    with rasterio.open(survey.rgb) as file:
        return write(path, file.read(), transform, crs)


def form(path, survey, *choices):
    return write_form(path.parent, survey.celsius, survey.transform, Form(*choices))


def picture(path, survey):
    return write(path, np.nan_to_num(survey.celsius * 4).clip(0, 255).astype(np.uint8), None, None)


# The words to expect, and the arguments from a free path `p` and the good survey `s`. The wrong file comes last.
CASES = {
    "missing": ("does not exist", lambda p, s: [p]),
    "folder": ("is a folder", lambda p, s: [p.mkdir() or p]),
    "text": ("can't be opened as a raster", lambda p, s: [text(p, "minutes of the meeting")]),
    "empty": ("can't be opened as a raster", lambda p, s: [text(p, "")]),
    "polygons": ("can't be opened as a raster", lambda p, s: [s.truth.to_file(p, driver="GeoJSON") or p]),
    "swapped": ("swapped", lambda p, s: ["--rgb", s.thermal, "--", s.rgb]),
    "thermal as rgb": ("swapped", lambda p, s: [s.thermal, "--rgb", s.thermal]),
    "palette as rgb": ("false colours", lambda p, s: [s.thermal, "--rgb", form(p, s, "iron", "alpha")]),
    "grey as rgb": ("is grey", lambda p, s: [s.thermal, "--rgb", form(p, s, "grey thrice", "alpha")]),
    "unit of a palette": ("no scale", lambda p, s: ["--unit", "celsius", form(p, s, "iron", "alpha")]),
    "no crs": ("--gsd", lambda p, s: [write(p, s.celsius, s.transform, None)]),
    "no position": ("--gsd", lambda p, s: [write(p, s.celsius, None)]),
    "two pictures": ("joined", lambda p, s: ["--gsd", 0.03, picture(p, s), p]),
    "rgb without crs": ("no coordinate system", lambda p, s: [s.thermal, "--rgb", rgb_at(p, s, None, None)]),
    "rgb elsewhere": ("does not overlap", lambda p, s: [s.thermal, "--rgb", rgb_at(p, s, s.transform, "EPSG:32632")]),
    "metres as degrees": ("coordinate system", lambda p, s: [write(p, s.celsius, s.transform, "EPSG:4326")]),
    "degrees as metres": ("coordinate system", lambda p, s: [write(p, s.celsius, Affine(3e-7, 0, 15, 0, -3e-7, 40))]),
    "coarse": ("16 cm, too coarse", lambda p, s: [write(p, s.celsius, NORTH_UP * Affine.scale(16 / 3))]),
    "huge": ("too large", lambda p, s: [vrt(p, 2_000_000_000)]),
    "many bands": ("5 bands", lambda p, s: [write(p, np.random.default_rng(0).random((5, 50, 50)))]),
    "cut short": ("cut short", lambda p, s: [cut(form(p, s), 0.7)]),
    "rgb cut short": ("cut short", lambda p, s: [s.thermal, "--rgb", cut(shutil.copy(s.rgb, p), 0.9)]),
    "jpeg cut short": ("cut short", lambda p, s: ["--gsd", 0.03, cut(picture(p.with_suffix(".jpg"), s), 0.6)]),
    "png cut short": ("cut short", lambda p, s: ["--gsd", 0.03, cut(picture(p.with_suffix(".png"), s), 0.6)]),
    "vrt without its part": ("part.tif is missing", lambda p, s: [vrt(p, 500, "part.tif")]),
    "vrt of itself": ("made of itself", lambda p, s: [vrt(p, 500, p.name)]),
}


@pytest.mark.parametrize("case", CASES)
def test_wrong_input_is_named_and_nothing_is_written(case, tmp_path, small_survey, capfd):
    words, make = CASES[case]
    arguments = make(tmp_path / "wrong.tif", small_survey)
    before = set(tmp_path.iterdir())
    capfd.readouterr()
    assert main(["inspect", "-o", str(tmp_path / "plant.gpkg"), *map(str, arguments)]) == 2
    (message,) = capfd.readouterr().err.strip().splitlines()
    assert words in message
    assert arguments[-1].name in message
    assert set(tmp_path.iterdir()) == before


@given(share=st.floats(0, 0.999), storage=st.sampled_from(["tiles", "strips", "bigtiff", "cog"]))
def test_file_cut_anywhere_is_refused_at_opening(share, storage, tmp_path_factory, small_survey):
    celsius, folder = small_survey.celsius[:300, :600], tmp_path_factory.mktemp("cut")
    path = write_form(folder, celsius, NORTH_UP, Form(outside="mask", storage=storage))
    with pytest.raises(RasterError, match="cut short"):
        open_thermal([cut(path, share)])


def test_damaged_block_is_named(tmp_path, capfd):
    path = write(tmp_path / "a.tif", np.random.default_rng(0).normal(35, 3, (600, 600)), tiled=True, compress="deflate")
    with rasterio.open(path) as raster, path.open("r+b") as file:
        file.seek(int(raster.get_tag_item("BLOCK_OFFSET_1_1", "TIFF", 1)))
        file.write(bytes(5000))
    assert main(["detect", str(path), "-o", str(tmp_path / "plant.gpkg")]) == 2
    assert "a.tif is damaged" in capfd.readouterr().err


def test_raster_without_any_data_has_no_modules(tmp_path, capfd):
    path = write(tmp_path / "a.tif", np.full((1600, 1600), np.nan, np.float32), tiled=True, compress="deflate")
    assert main(["inspect", str(path), "-o", str(tmp_path / "plant.gpkg")]) == 0
    assert "no modules" in capfd.readouterr().out.lower()

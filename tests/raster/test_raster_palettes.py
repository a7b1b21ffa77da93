"""False colours are read back as the intensities that they were painted from."""

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from raster_forms import PALETTES, opencv_palette, ramp

from pv_gis.raster.palettes import GREY, find_palette

TABLES = PALETTES | {
    "turbo": opencv_palette(cv2.COLORMAP_TURBO),
    "inferno at video levels": (opencv_palette(cv2.COLORMAP_INFERNO) * 0.86 + 16).astype(np.uint8),
    "a high-contrast rainbow": ramp("000000", "ff00ff", "0000c0", "00ffff", "008000", "ffff00", "c00000", "ffffff"),
    "green-hot, of no family": ramp("000000", "00ff00", "ffffff"),
    "a zigzag, of no family": ramp("000060", "00e0ff", "c000c0", "ffd000", "ff2000"),
    "blue, magenta, red and yellow, of no family": ramp("000000", "0000d0", "e000f0", "ff0020", "ffe000", "ffffff"),
}


@pytest.fixture(scope="module")
def grey(small_survey):
    celsius = small_survey.celsius[200:520, 200:520]
    low, high = np.percentile(celsius, [0.1, 99.9])
    return ((celsius - low) / (high - low) * 255).clip(0, 255).astype(np.uint8)


def decoded(palette, rgb):
    return palette.decode(np.ascontiguousarray(rgb.transpose(2, 0, 1)))


@pytest.mark.parametrize("name", TABLES)
def test_palette_decodes_to_a_smooth_rising_ramp(name, grey):
    palette = find_palette(TABLES[name][grey].reshape(-1, 3))
    levels = decoded(palette, TABLES[name][None])[0]
    assert (levels[12:] > levels[:-12]).all()
    assert np.abs(np.diff(levels)).max() < 6


@pytest.mark.parametrize("name", TABLES)
def test_palette_survives_jpeg(name, grey):
    rgb = cv2.imdecode(cv2.imencode(".jpg", TABLES[name][grey][..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1], 1)
    values = decoded(find_palette(rgb[..., ::-1].reshape(-1, 3)), rgb[..., ::-1])
    assert np.corrcoef(values.ravel(), grey.ravel())[0, 1] > (0.9 if "zigzag" in name else 0.96)


@settings(max_examples=12)
@given(name=st.sampled_from(list(PALETTES)), low=st.integers(0, 150), span=st.integers(60, 105))
def test_any_stretch_of_a_common_palette_is_read_the_right_way_round(name, low, span, grey):
    rgb = TABLES[name][(low + grey * (span / 255)).astype(int)]
    assert np.corrcoef(decoded(find_palette(rgb.reshape(-1, 3)), rgb).ravel(), grey.ravel())[0, 1] > 0.97


def test_grey_stays_grey_under_a_coloured_logo(grey):
    rgb = np.stack([grey] * 3, axis=-1)
    rgb[:10, :15] = (255, 0, 0)
    assert find_palette(rgb.reshape(-1, 3)) is GREY


def test_captions_in_several_colours_cost_a_grey_picture_no_level(grey):
    rgb = np.stack([grey] * 3, axis=-1)
    rgb[:12, :200], rgb[100:125, :300] = (0, 255, 0), (255, 0, 0)
    rgb = cv2.GaussianBlur(rgb, (3, 3), 0)
    assert (decoded(find_palette(rgb.reshape(-1, 3)), rgb)[150:] == rgb[150:, :, 0]).all()


def test_simulated_photograph_is_no_palette(small_survey):
    with rasterio.open(small_survey.rgb) as file:
        assert find_palette(file.read().reshape(3, -1).T) is None


def test_real_thermal_frames_are_palettes_and_real_aerial_photographs_are_not(reference_data):
    def palettes(pattern):
        paths = sorted(reference_data.glob(pattern))
        return [find_palette(cv2.imread(str(path))[::3, ::3, ::-1].reshape(-1, 3)) for path in paths[::2]]

    assert {palette is None for palette in palettes("yardstick/sites/*/*.[jp][pn]g")} == {False}
    assert set(palettes("training/rgb_ground/*.jpg")) == {None}

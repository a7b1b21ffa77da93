"""Every form of a scene gives the modules and the temperatures of the clean file."""

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from raster_forms import OUTSIDES, POSITIONS, STORAGES, TEMPERATURES, UTM, VALUES, Form, write, write_form
from rasterio.warp import calculate_default_transform, reproject

from pv_gis import detect_panels, inspect_plant
from pv_gis.raster.crops import read_crops
from pv_gis.raster.source import open_rgb, open_thermal
from pv_gis.raster.tiles import plan_tiles, read_tile


def simplest(**choice):
    """The form with this choice that differs least from the clean file."""
    forms = (
        Form(**{"values": values, "outside": outside} | choice)
        for values in ("celsius", "iron", "centikelvin")
        for outside in ("nan", "mask", "0")
    )
    return next(form for form in forms if form.possible)


AXES = {"values": VALUES, "outside": OUTSIDES, "position": POSITIONS, "storage": STORAGES}
LISTED = list(dict.fromkeys(simplest(**{axis: choice}) for axis, choices in AXES.items() for choice in choices))
LISTED += [Form("white-hot", "black border"), Form("centikelvin", "black border"), Form("rainbow", "alpha")]
ANY_FORM = st.builds(Form, *(st.sampled_from(list(choices)) for choices in AXES.values())).filter(lambda f: f.possible)


@pytest.fixture(scope="module")
def clean(small_survey):
    panels = inspect_plant(small_survey.thermal)
    assert len(panels) == len(small_survey.truth)
    return panels


def check_form(form, folder, survey, clean):
    path = write_form(folder, survey.celsius, survey.transform, form)
    panels = inspect_plant(path, unit=form.unit, workers=1).to_crs(UTM)
    assert len(panels) == len(clean)
    (_, same), distances_m = shapely.STRtree(panels.centroid).query_nearest(clean.centroid, return_distance=True)
    assert distances_m.max() < 0.05
    if form.values in TEMPERATURES:
        assert np.abs(panels["t_mean_c"].to_numpy()[same] - clean["t_mean_c"]).max() < 0.1
    else:
        assert panels[["t_mean_c", "t_max_c", "delta_t_k"]].isna().all(axis=None)
        assert any("temperatures stay empty" in note for note in panels.attrs["notes"])


@pytest.mark.parametrize("form", LISTED, ids=lambda form: ", ".join(vars(form).values()))
def test_form_gives_the_clean_files_result(form, tmp_path, small_survey, clean):
    check_form(form, tmp_path, small_survey, clean)


# A form is simple enough as it is, and shrinking one would take minutes.
@settings(max_examples=12, phases=[Phase.generate])
@given(form=ANY_FORM)
def test_any_combination_of_forms_gives_the_clean_files_result(form, tmp_path_factory, small_survey, clean):
    check_form(form, tmp_path_factory.mktemp("form"), small_survey, clean)


@settings(phases=[Phase.generate])
@given(form=ANY_FORM)
def test_any_form_has_the_scenes_footprint_and_is_warmer_where_it_is(form, tmp_path_factory, small_survey):
    path = write_form(tmp_path_factory.mktemp("form"), small_survey.celsius, small_survey.transform, form)
    (raster,) = open_thermal([path], form.unit)
    height, width = small_survey.celsius.shape
    corners = np.transpose(small_survey.transform * np.array([[0, width, width, 0], [0, 0, height, height]]))
    (values,), (valid,) = read_crops(raster, raster.frame.from_crs(corners, UTM)[None], (height, width))
    assert (valid == np.isfinite(small_survey.celsius)).mean() > 0.975
    both = valid & np.isfinite(small_survey.celsius)
    assert np.corrcoef(values[both], small_survey.celsius[both])[0, 1] > 0.96
    assert raster.celsius == (form.values in TEMPERATURES)


@pytest.mark.parametrize("level", [0, 255])
def test_saturation_inside_is_data_and_an_undeclared_border_is_not(level, tmp_path):
    grey = np.random.default_rng(0).integers(60, 200, (600, 600), dtype=np.uint8)
    grey[200:266, 300:335] = grey[400:402, 150:500] = level  # a module, and a seam
    (frame,) = open_thermal([write(tmp_path / "frame.tif", np.where(np.tri(600, k=-400), level, grey).astype("u1"))])
    assert read_tile(frame, plan_tiles(frame, 16, 1024)[0]).valid.sum() == (600 * 0.03 * 16) ** 2
    inside = np.hypot(*np.mgrid[-300:300, -300:300]) < 290
    (mosaic,) = open_thermal([write(tmp_path / "mosaic.tif", np.where(inside, grey, level).astype("u1"))])
    (valid,) = read_crops(mosaic, mosaic.outline[None], (600, 600), nearest=True)[1]
    assert valid[120:480, 120:480].all()
    assert not valid[~inside].any()


def test_camera_frame_needs_only_its_pixel_size_and_its_modules_lie_on_it(tmp_path, small_survey):
    grey = np.nan_to_num((small_survey.celsius - 20) * 6).clip(0, 255).astype(np.uint8)
    panels = detect_panels(write(tmp_path / "frame.png", grey, None, None), tmp_path / "frame.gpkg", gsd=0.03)
    on_picture = small_survey.truth.affine_transform((Affine.scale(1, -1) * ~small_survey.transform).to_shapely())
    assert len(panels) == len(on_picture)
    assert shapely.distance(panels.centroid.to_numpy(), on_picture.centroid.union_all()).max() < 2
    assert panels["lat"].isna().all()


@pytest.mark.parametrize("dtype, white", [("uint8", 255), ("uint16", 65535), ("float32", 1)])
def test_rgb_in_another_crs_and_depth_shows_the_same_ground(dtype, white, tmp_path, small_survey):
    with rasterio.open(small_survey.rgb) as file:
        transform, width, height = calculate_default_transform(file.crs, "EPSG:4326", *file.shape[::-1], *file.bounds)
        moved = np.zeros((3, height, width), np.uint8)
        reproject(rasterio.band(file, file.indexes), moved, dst_transform=transform, dst_crs="EPSG:4326", resampling=1)
    other = write(tmp_path / "other.tif", (moved / 255 * white).astype(dtype), transform, "EPSG:4326")
    rasters = open_rgb([small_survey.rgb, other], open_thermal([small_survey.thermal]))
    first, second = (read_tile(raster, plan_tiles(rasters[0], 8, 1024)[0]) for raster in rasters)
    both = first.valid & second.valid
    assert both.sum() > 0.95 * first.valid.sum()
    assert np.abs(first.values[both].astype(int) - second.values[both]).mean() < 4

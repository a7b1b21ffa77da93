"""The shipped model on plants and photos, and when it says nothing."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pv_gis.alignment.rgb_shifts import RgbShifts
from pv_gis.cli import main
from pv_gis.errors import ModelError
from pv_gis.geometry.modules import Modules
from pv_gis.modelfile import SHIPPED
from pv_gis.raster.source import open_rgb
from pv_gis.simulate.files import write_rgb
from pv_gis.simulate.plant import make_plant
from pv_gis.simulate.rgb.module import FAULT_CLASSES, random_style, render_module
from pv_gis.simulate.rgb.views import close_up
from pv_gis.visual.classify import check_model, classify_modules, decide
from pv_gis.visual.model import SHIPPED_MODEL, FaultModel
from pv_gis.visual.photos import read_photo
from pv_gis.work import Work, start_work


@pytest.fixture(scope="module")
def plant():
    return make_plant(120, seed=3, angles_deg=(20,), fault_share=0.3)


def classes(path, corners, shift_m=(0.0, 0.0), work=None):
    count = len(corners)
    shifts = RgbShifts(np.tile(shift_m, (count, 1)), np.zeros(count, int), np.full(count, None))
    return classify_modules(open_rgb([path], ()), Modules.of(corners), shifts, None, work or Work())


def test_faults_are_named_where_the_shift_says_the_modules_are(plant, tmp_path):
    write_rgb(plant, tmp_path / "rgb.tif", gsd_m=0.03, shift_m=(1.5, -2))
    found = classes(tmp_path / "rgb.tif", plant.corners, (1.5, -2))
    faulty = ~np.isin(plant.fault_class, ["good", "snail_trail"])
    assert (found.fault_class == plant.fault_class)[faulty].mean() > 0.8
    assert (found.fault_class == "good")[plant.fault_class == "good"].mean() > 0.97
    assert "snail_trail" not in set(found.fault_class)
    assert found.fault_note[found.fault_class.notna()].str.contains("Not checked at 3 cm a pixel: .*snail_trail").all()
    with start_work(workers=2) as work:
        pd.testing.assert_frame_equal(found, classes(tmp_path / "rgb.tif", plant.corners, (1.5, -2), work))


def test_raster_of_bare_ground_gives_no_class(plant, tmp_path):
    write_rgb(plant[:0], tmp_path / "rgb.tif", gsd_m=0.04)
    found = classes(tmp_path / "rgb.tif", plant.corners)
    assert found.fault_class.isna().mean() > 0.97
    assert found.fault_note[found.fault_class.isna()].str.contains("unlike anything").all()


def test_raster_at_20_cm_gives_no_class(plant, tmp_path):
    write_rgb(plant, tmp_path / "rgb.tif", gsd_m=0.2)
    found = classes(tmp_path / "rgb.tif", plant.corners)
    assert found[["fault_class", "fault_confidence"]].isna().all(axis=None)
    assert found.fault_note.str.contains("too coarse at 20 cm").all()


def test_unaligned_or_uncovered_module_keeps_its_reason(plant, tmp_path):
    write_rgb(plant, tmp_path / "rgb.tif", gsd_m=0.06)
    shifts = RgbShifts(np.array([[np.nan, np.nan], [500, 0]]), np.array([-1, 0]), np.array(["Not aligned.", None]))
    found = classify_modules(open_rgb([tmp_path / "rgb.tif"], ()), Modules.of(plant.corners[:2]), shifts, None, Work())
    assert found.fault_class.isna().all()
    assert found.fault_note.tolist() == ["Not aligned.", "The RGB raster has no data on part of this module."]


@given(st.integers(0, 1000), st.floats(0.005, 0.08))
def test_every_module_gets_a_visible_class_or_a_reason(seed, gsd_m):
    limits = {"good": 0.1, "fine": 0.01, "plain": 0.05}
    model, rng = FaultModel([*limits, "no_module"], [], 0, limits, None), np.random.default_rng(seed)
    chances = rng.dirichlet([0.4] * 4, 50)
    names, confidence, notes = decide(model, gsd_m, chances, rng.uniform(0, 1.2, 50), np.ones(50))
    named = pd.notna(names)
    assert all(gsd_m < 1.03 * limits[name] for name in names[named])
    assert (chances[named & (names != "good"), 0] <= 0.25).all()
    assert (np.isfinite(confidence) == named).all()
    assert pd.notna(notes[~named]).all()


def test_real_plant_is_healthy_and_its_grass_is_no_module(reference_data):
    folder = reference_data / "yardstick/mosaic"
    labels = json.loads((folder / "thermal.labels.json").read_text())
    (raster,) = open_rgb([folder / "rgb.tif"], ())
    pixels = np.array([module["quad"] for module in labels["modules"] if module["table"] in (8, 9, 10)])
    found = classes(folder / "rgb.tif", raster.to_metres(pixels))
    assert (found.fault_class == "good").mean() > 0.97
    between_rows = classes(folder / "rgb.tif", raster.to_metres(pixels), (0.0, -3.7))
    assert between_rows.fault_class.isna().mean() > 0.9


def test_model_of_another_kind_is_refused_before_any_work():
    assert check_model(None) == SHIPPED_MODEL
    with pytest.raises(ModelError, match="RGB fault classifier is needed"):
        check_model(SHIPPED / "net.onnx")


@given(st.integers(0, 1000), st.sampled_from(FAULT_CLASSES), st.integers(8, 90), st.integers(8, 90))
def test_module_is_rendered_at_any_shape_and_repeatably(seed, fault_class, height, width):
    first, second = (
        render_module(random_style(rng), fault_class, rng, (height, width))
        for rng in (np.random.default_rng(seed), np.random.default_rng(seed))
    )
    assert (first.shape, first.dtype) == ((height, width, 3), np.uint8)
    assert np.array_equal(first, second)


def test_classify_names_close_ups_and_reports_a_damaged_one(tmp_path, capsys):
    rng = np.random.default_rng(5)
    for name in FAULT_CLASSES:
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(4):
            photo = close_up(rng, name, 224)[..., ::-1]
            cv2.imencode(".jpg", photo)[1].tofile(tmp_path / "photos" / name / f"é {number}.JPG")
    whole = (tmp_path / "photos/good/é 0.JPG").read_bytes()
    (tmp_path / "photos/=torn.jpg").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "photos/phone.HEIC").write_bytes(whole)
    assert main(["classify", str(tmp_path / "photos"), "-o", str(tmp_path / "out.csv")]) == 0
    said = capsys.readouterr().out
    assert "torn.jpg: damaged" in said
    assert "phone.HEIC: HEIC and raw photos are not read" in said
    table = pd.read_csv(tmp_path / "out.csv").set_index("file")
    assert table.loc["./=torn.jpg"].isna().all()
    table = table.drop("./=torn.jpg")
    assert (table.fault_class == table.index.str.split("/").str[0]).mean() > 0.7


@pytest.mark.parametrize(("content", "words"), [(None, "holds no photos"), (b"text", "a.png: damaged")])
def test_folder_without_a_readable_photo_is_refused(tmp_path, capsys, content, words):
    if content:
        (tmp_path / "a.png").write_bytes(content)
    assert main(["classify", str(tmp_path), "-o", str(tmp_path / "out.csv")]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("bits", [12, 16])
def test_photo_of_more_than_8_bits_reads_like_its_8_bit_twin(bits, tmp_path):
    photo = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    cv2.imencode(".tif", photo[..., ::-1].astype(np.uint16) << (bits - 8))[1].tofile(tmp_path / "deep.tif")
    assert np.abs(read_photo(tmp_path / "deep.tif").astype(int) - photo).max() <= 1

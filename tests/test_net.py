"""The default detector: its coding of outlines, its training, and its score on real images."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import pv_gis
from pv_gis.cli import main
from pv_gis.detectors import net
from pv_gis.detectors.net_input import STRENGTH, net_input
from pv_gis.evaluate import score
from pv_gis.modelfile import checksum, load_onnx
from pv_gis.options import TrainNetOptions
from pv_gis.simulate.canvas import rotation
from pv_gis.simulate.plant import Mounting
from pv_gis.simulate.scenes import Scene
from pv_gis.training.net import train_net, training_steps
from pv_gis.training.net_targets import WEIGHT, cropped, prepare, targets, turned
from pv_gis.training.unet import UNet
from pv_gis.work import silent

ROOT = Path(__file__).parent.parent
# The shipped net of the first release, which users fine-tuned theirs from.
FORMAT_1 = ROOT / "tests/data/net_format_1.onnx"


@given(angle=st.floats(0, 6.3), seed=st.integers(0, 99), length_m=st.floats(1.0, 2.4))
def test_a_perfect_answer_decodes_to_the_true_outlines(angle, seed, length_m):
    corners = Mounting((1.0, length_m), 2, 5).corners(np.array([[-2.5, length_m]]))[0] @ rotation(angle).T * 16 + 88
    scene = Scene(np.zeros((176, 176), "f4"), np.ones((176, 176), bool), corners)
    rng = np.random.default_rng(seed)
    example = turned(cropped(prepare(scene), 160, rng), rng)
    maps = targets(example).transpose(2, 0, 1)[:WEIGHT].copy()
    marks = np.clip(maps[:2], 1e-4, 1 - 1e-4)
    maps[:2] = np.log(marks / (1 - marks))
    result = score(shapely.polygons(net.decode(maps)[0]), shapely.polygons(example.corners))
    assert result.missed == 0
    assert result.iou > 0.99


@given(gain=st.floats(0.1, 100), offset=st.floats(-50, 300))
def test_units_do_not_change_what_the_net_sees(gain, offset):
    values, valid = np.random.default_rng(0).normal(30, 3, (64, 64)).astype("f4"), np.ones((64, 64), bool)
    valid[:20, :30] = False
    other = ((values + offset) * gain).astype("f4")
    seen, other_seen = net_input(values * valid, valid), net_input(other * valid, valid)
    assert np.abs(seen.contrast - other_seen.contrast).max() < 0.01
    assert np.abs(seen.context - other_seen.context).max() < 0.03


def test_the_net_can_tell_the_last_grey_level_from_real_texture():
    specks = np.random.default_rng(0).integers(2, size=(96, 96)).astype("f4")
    beside_a_shadow = np.where(np.arange(96) < 30, 0, 200).astype("f4")
    faint, strong = (net_input(beside_a_shadow + gain * specks, specks >= 0) for gain in (1, 40))
    assert faint.contrast[0, :, 60:].std() == pytest.approx(strong.contrast[0, :, 60:].std(), rel=0.1)
    assert (strong.context - faint.context)[STRENGTH, :, 12:16].min() > 1.5


def test_a_table_without_seams_is_taught_as_a_table_but_not_as_modules():
    corners = Mounting().corners(np.array([[0.0, 4.0]]))[0][:4] * 16
    maps = targets(prepare(Scene(np.zeros((80, 80), "f4"), np.ones((80, 80), bool), corners[:0], corners)))
    assert maps[..., net.TABLE].sum() / 16 == pytest.approx(4 * 1.02 * 1.8, rel=0.1)
    assert not maps[..., [net.CENTRE, net.SURFACE]].any()


def test_a_net_of_format_1_still_detects():
    assert len(pv_gis.detect_panels(ROOT / "sample_data/thermal.tif", model=FORMAT_1)) == 360


def test_a_net_of_format_1_can_be_trained_further(tmp_path):
    thermal, labels, model = ROOT / "sample_data/thermal.tif", ROOT / "sample_data/truth.gpkg", tmp_path / "own.onnx"
    data = [str(thermal), str(labels)]
    assert main(["train", "net", *data, "--weights", str(FORMAT_1), "-o", str(model), "--steps", "2"]) == 0
    assert load_onnx(model, "net")[1]["format_version"] == 2
    assert len(pv_gis.detect_panels(thermal, model=model)) == 360


def test_a_net_fine_tuned_on_labels_is_a_model_that_detects(tmp_path, capsys):
    thermal, labels, model = ROOT / "sample_data/thermal.tif", ROOT / "sample_data/truth.gpkg", tmp_path / "own.onnx"
    assert main(["train", "net", str(thermal), str(labels), "-o", str(model), "--steps", "20"]) == 0
    assert checksum(model) != checksum(net.load(None).model)
    assert len(pv_gis.detect_panels(thermal, model=model)) == 360


def test_training_from_nothing_lowers_the_loss():
    corners = Mounting(cols=8).corners(np.array([[1.0, 7.0]]))[0] * 16
    image = np.zeros((160, 160), "f4")
    cv2.polylines(image, corners.astype(np.int32), True, 1)
    scene = Scene(image, np.ones((160, 160), bool), corners)
    losses = list(training_steps(UNet(), [lambda *_: scene], 60, 0.01, 0))
    assert np.mean(losses[-10:]) < 0.7 * np.mean(losses[:10])


def test_a_stopped_run_leaves_a_checkpoint_to_go_on_from(tmp_path, monkeypatch):
    monkeypatch.setattr("pv_gis.training.net.CHECKPOINT_STEPS", 2)
    monkeypatch.setattr("pv_gis.training.net.CALIBRATION_SCENES", 2)

    def stop_early(stage, done):
        if done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_net(TrainNetOptions(output=tmp_path / "net.onnx", steps=5), stop_early)
    assert [path.name for path in tmp_path.iterdir()] == ["net.checkpoint.onnx"]
    train_net(TrainNetOptions(output=tmp_path / "net.onnx", weights=tmp_path / "net.checkpoint.onnx", steps=3), silent)
    assert [path.name for path in tmp_path.iterdir()] == ["net.onnx"]


@pytest.mark.parametrize("folder", ["sites", "mosaic", "hard"])
def test_real_plants_are_found(reference_data, folder):
    command = [sys.executable, ROOT / "benchmarks/yardstick.py", folder]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(table.split()[-1]) >= 0.98
    assert folder != "sites" or "no modules, 0 false" in table

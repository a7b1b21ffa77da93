"""The default detector: its coding of outlines, its training, and its score on real images."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import pv_gis
from pv_gis.cli import main
from pv_gis.detectors import net
from pv_gis.evaluate import score
from pv_gis.modelfile import checksum
from pv_gis.simulate.canvas import rotation
from pv_gis.simulate.plant import Mounting
from pv_gis.training.net_targets import WEIGHT, prepare, targets, turned

ROOT = Path(__file__).parent.parent


@given(angle=st.floats(0, 6.3), seed=st.integers(0, 99), length_m=st.floats(1.0, 2.4))
def test_a_perfect_answer_decodes_to_the_true_outlines(angle, seed, length_m):
    corners = Mounting((1.0, length_m), 2, 5).corners(np.array([[-2.5, length_m]]))[0] @ rotation(angle).T * 16 + 88
    example = turned(
        prepare(np.zeros((176, 176), "f4"), np.ones((176, 176), bool), corners), np.random.default_rng(seed)
    )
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
    assert np.abs(net.contrast(values * valid, valid) - net.contrast(other * valid, valid)).max() < 0.01


def test_a_net_fine_tuned_on_labels_is_a_model_that_detects(tmp_path, capsys):
    thermal, labels, model = ROOT / "sample_data/thermal.tif", ROOT / "sample_data/truth.gpkg", tmp_path / "own.onnx"
    assert main(["train", "net", str(thermal), str(labels), "-o", str(model), "--steps", "20"]) == 0
    assert checksum(model) != checksum(net.load(None).model)
    assert len(pv_gis.detect_panels(thermal, model=model)) == 360


def test_training_from_nothing_lowers_the_loss():
    from pv_gis.simulate.scenes import random_scene
    from pv_gis.training.net import fit
    from pv_gis.training.unet import UNet
    from pv_gis.work import silent

    scene = random_scene(np.random.default_rng(3), 96, 16)
    first, later = (fit(UNet(), [lambda *_: scene], steps, 0.01, 0, silent) for steps in (1, 80))
    assert later < 0.7 * first


@pytest.mark.parametrize("folder", ["sites", "mosaic"])
def test_real_plants_are_found(reference_data, folder):
    command = [sys.executable, ROOT / "benchmarks/yardstick.py", folder]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(table.split()[-1]) >= 0.98
    assert folder == "mosaic" or "no modules, 0 false" in table

import numpy as np
import pytest
from surveyed import assessed, flown, true_modules, with_fault

from pv_gis.errors import DataError
from pv_gis.options import TrainThermalOptions
from pv_gis.simulate.plant import make_plant
from pv_gis.thermal.cause import CAUSES, HEALTHY, cause_probabilities
from pv_gis.training.thermal import read_training_crops, scores, train_thermal
from pv_gis.work import silent


def crops(count):
    images = np.random.default_rng(0).normal(160, 2, (count, 40, 24))
    images[::2, :, 8:16] += 25
    return images.astype(np.uint8), np.array(["Diode", "No-Anomaly"] * (count // 2))


def test_shipped_net_knows_every_cause_and_tells_a_substring_from_a_healthy_module():
    shares = cause_probabilities(crops(4)[0])
    assert set(shares) == {HEALTHY, "vegetation", "shading"}.union(*CAUSES.values())
    assert (shares["diode"][::2].min() > 0.5) and (shares["diode"][1::2].max() < 0.1)


def test_plain_hot_cells_are_seldom_put_down_to_another_cause(tmp_path):
    spotted = np.arange(240) % 7 == 0
    plant = with_fault(make_plant(240, fault_share=0), spotted, "hot_spot", 20)
    table, _ = assessed(flown(plant, tmp_path / "thermal.tif", gsd_m=0.03), true_modules(plant))
    assert (table["thermal_cause"][spotted] == "cell").mean() > 0.8


def test_shipped_net_names_real_crops_that_it_has_not_seen(reference_data):
    images, causes, split = read_training_crops(reference_data / "training" / "infrared_solar_modules.npz")
    rows = np.flatnonzero(split == "test")[::6]
    figures = scores(causes[rows], cause_probabilities(images[rows]).idxmax(axis=1).to_numpy())
    assert figures["healthy_or_faulty_accuracy"] > 0.93
    assert figures["accuracy"] > 0.8


def test_training_writes_a_net_that_has_learned_and_never_sees_the_test_split(tmp_path):
    images, labels = crops(60)
    split = np.where(np.arange(60) < 40, "train", "test")
    labels[-1] = "Hail"
    np.savez(tmp_path / "crops.npz", images=images, labels=labels, split=split)
    summary = train_thermal(TrainThermalOptions(tmp_path / "crops.npz", tmp_path / "own.onnx", steps=40), silent)
    assert summary.counts["accuracy"] == 19 / 20
    assert list(cause_probabilities(images[:1], tmp_path / "own.onnx")) == ["diode", HEALTHY]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"images": np.zeros((4, 9, 9))}, "shape"), ({"labels": ["Cell"] * 4}, "two classes"), ({"split": None}, "read")],
)
def test_unusable_crops_are_refused(tmp_path, change, cause):
    data = dict(zip(("images", "labels"), crops(4), strict=True), split=["train"] * 4) | change
    np.savez(tmp_path / "crops.npz", **data)
    with pytest.raises(DataError, match=f"crops.npz.*{cause}"):
        train_thermal(TrainThermalOptions(tmp_path / "crops.npz", tmp_path / "own.onnx"), silent)

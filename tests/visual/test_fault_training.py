"""`pv-gis train faults` and `pv-gis classify`, as a user runs them. The backbone is tiny, untrained and local."""

import subprocess
import sys

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import timm
import torch
import torchvision

from pv_gis import inspect_plant
from pv_gis.alignment.rgb_shifts import RgbShifts
from pv_gis.cli import main
from pv_gis.errors import ModelError
from pv_gis.geometry.modules import Modules
from pv_gis.options import TrainFaultsOptions
from pv_gis.raster.source import open_rgb
from pv_gis.simulate.files import truth, write_rgb, write_thermal
from pv_gis.simulate.plant import make_plant
from pv_gis.simulate.rgb.module import FAULT_CLASSES
from pv_gis.training.faults import job, rendered, stacks
from pv_gis.training.faults.augment import crop_view, paper_view, photo_view, view_counts
from pv_gis.training.faults.backbones import extract, load_backbone
from pv_gis.training.faults.duplicates import find_scenes
from pv_gis.training.faults.examples import from_raster
from pv_gis.visual.classify import classify_modules
from pv_gis.visual.model import load_model
from pv_gis.work import Work, silent

COLOURS = {"rust": (150, 70, 30), "snö": (220, 220, 230), "good": (30, 50, 130)}


def picture(colour, rng, shape=(96, 48)):
    blotches = cv2.resize(rng.normal(0, 25, (6, 4, 3)), shape[::-1])
    return np.clip(colour + blotches, 0, 255).astype(np.uint8)


def write_photos(folder, count, seed=0, colours=COLOURS, shape=(96, 48)):
    rng = np.random.default_rng(seed)
    for name, colour in colours.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            cv2.imencode(".png", picture(colour, rng, shape)[..., ::-1])[1].tofile(folder / name / f"{number}.png")
    return folder


def save_backbone(folder, name):
    torch.manual_seed(0)
    net = timm.create_model(name)
    timm.models._hub.save_for_hf(net, folder, safe_serialization=True)
    return str(folder)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return save_backbone(tmp_path_factory.mktemp("backbone"), "test_resnet")


@pytest.fixture
def few_stacks(monkeypatch):
    """Forests are most of a small training's time."""
    monkeypatch.setattr(stacks, "RandomForestClassifier", lambda **kw: stacks.DecisionTreeClassifier(**kw))


def train(*arguments):
    return main(["train", "faults", *map(str, arguments)])


def classified(rgb, plant, model):
    shifts = RgbShifts(np.zeros((len(plant), 2)), np.zeros(len(plant), int), np.full(len(plant), None))
    return classify_modules(open_rgb([rgb], ()), Modules.of(plant.corners), shifts, model, Work())


def test_own_photos_give_a_model_that_classifies_without_torch(tmp_path, backbone, few_stacks, capsys):
    photos, model = write_photos(tmp_path / "photos", 8), tmp_path / "own.onnx"
    (photos / "rust/torn.jpg").write_bytes(b"\xff\xd8 not a photo")
    (photos / "rust/copy.png").write_bytes((photos / "rust/0.png").read_bytes())
    assert train(photos, "--backbone", backbone, "-o", model) == 0
    said = capsys.readouterr().out
    assert "torn.jpg" in said
    assert "25 pictures of 24 scenes" in said
    rows = [line.split() for line in said.splitlines() if line.startswith("  ")]
    assert {row[0] for row in rows[:8]} == {"SVM", "kNN", "LMT", "RF", "MLP", "LR", "tree", "NB"}
    assert [row.count("+") for row in rows[9:]] == [2, 3, 4]
    assert cv2.imread(str(tmp_path / "own.confusion.png")).std() > 10

    blocked = "import sys; sys.modules.update(torch=None, sklearn=None, onnx=None); from pv_gis.cli import main; main()"
    unseen, table = write_photos(tmp_path / "unseen", 3, seed=1), tmp_path / "classes.csv"
    subprocess.run([sys.executable, "-c", blocked, "classify", unseen, "--model", model, "-o", table], check=True)
    table = pd.read_csv(table)
    assert list(table) == ["file", "fault_class", "fault_confidence"]
    assert table.fault_class.tolist() == [file.split("/")[0] for file in table.file]

    rng = np.random.default_rng(2)
    _, novelty = load_model(model).predict(
        np.stack([picture(c, rng, (112, 56)) for c in ((150, 70, 30), (20, 230, 20))])
    )
    assert novelty[0] < 1 < novelty[1]


def test_paper_preset_stacks_twelve_outputs_whatever_scores_best(tmp_path, few_stacks, monkeypatch, capsys):
    monkeypatch.setattr(job, "ALEXNET_SHAPE", (64, 64))
    photos, backbone = write_photos(tmp_path / "photos", 5), save_backbone(tmp_path / "net", "test_vit")
    assert train(photos, "--preset", "paper", "--backbone", backbone, "-o", tmp_path / "paper.onnx") == 0
    assert "stack, SVM + kNN + LMT + RF under RF," in capsys.readouterr().out
    assert load_model(tmp_path / "paper.onnx").classes == sorted(COLOURS)


def test_alexnet_loads_from_a_weights_file(tmp_path):
    net, photo = torchvision.models.alexnet().eval(), picture((90, 120, 150), np.random.default_rng(0), (227, 227))
    torch.save(net.state_dict(), tmp_path / "alexnet.pth")
    scaled = torchvision.transforms.functional.normalize(
        torchvision.transforms.functional.to_tensor(photo), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    )
    features = extract(load_backbone(str(tmp_path / "alexnet.pth"), (227, 227), pooled=False), [photo])
    assert features == pytest.approx(net(scaled[None]).detach().numpy(), abs=1e-3)


def test_file_that_is_no_backbone_is_refused(tmp_path):
    (tmp_path / "weights.pth").write_text("nothing")
    with pytest.raises(ModelError, match=r"weights\.pth can't be loaded.*--backbone"):
        load_backbone(str(tmp_path / "weights.pth"), (227, 227), pooled=False)


def test_raster_and_polygons_give_each_module_with_its_class(tmp_path):
    plant = make_plant(60, angles_deg=(30,), fault_share=0)
    plant.fault_class[::3] = "soiling"
    write_rgb(plant, tmp_path / "rgb.tif")
    labels = np.where(np.arange(60) < 54, plant.fault_class, None)
    gpd.GeoDataFrame({"Class": labels, "id": 1}, geometry=truth(plant).geometry).to_crs(4326).to_file(
        tmp_path / "a.gpkg"
    )
    examples = from_raster(tmp_path / "rgb.tif", tmp_path / "a.gpkg", None, None, 0, silent)
    assert examples.names.tolist() == plant.fault_class[:54].tolist()
    red = examples.pictures[..., 0].mean(axis=(1, 2))
    assert np.median(red[examples.names == "soiling"]) > red[examples.names == "good"].max()


def test_inspected_modules_are_cut_where_the_rgb_raster_shows_them(tmp_path):
    plant = make_plant(80, seed=1, fault_share=0)
    plant.fault_class[::4] = "soiling"
    rgb = write_rgb(plant, tmp_path / "rgb.tif", gsd_m=0.04, shift_m=(1.1, -0.6))
    inspect_plant(write_thermal(plant, tmp_path / "thermal.tif", 0.05), rgb=rgb, output=tmp_path / "plant.gpkg")
    examples = from_raster(rgb, tmp_path / "plant.gpkg", None, None, 0, silent)
    red = examples.pictures[..., 0].mean(axis=(1, 2))
    assert np.median(red[examples.names == "soiling"]) > np.percentile(red[examples.names == "good"], 90)
    assert not examples.notes
    gpd.read_file(tmp_path / "plant.gpkg", layer="panels").to_file(tmp_path / "export.gpkg")
    assert (
        "lie on the RGB raster as they are"
        in from_raster(rgb, tmp_path / "export.gpkg", None, None, 0, silent).notes[0]
    )


def test_model_from_a_raster_names_its_own_classes_on_another_flight(tmp_path, backbone, few_stacks):
    plant, again = make_plant(80, seed=1, fault_share=0), make_plant(80, seed=1, fault_share=0)
    plant.fault_class[::2], again.fault_class[::5] = "soiling", "soiling"
    write_rgb(plant, tmp_path / "rgb.tif", gsd_m=0.04)
    write_rgb(again, tmp_path / "again.tif", gsd_m=0.04)
    truth(plant)[["fault_class", "geometry"]].replace("soiling", "sand").to_file(tmp_path / "labels.gpkg")
    assert train(tmp_path / "rgb.tif", tmp_path / "labels.gpkg", "--backbone", backbone, "-o", tmp_path / "m.onnx") == 0
    found = classified(tmp_path / "again.tif", again, tmp_path / "m.onnx")
    assert (found.fault_class.replace("sand", "soiling") == again.fault_class).mean() > 0.85


def test_model_from_photos_says_that_it_knows_nothing_like_a_raster(tmp_path, backbone, few_stacks):
    photos = write_photos(tmp_path / "photos", 6, colours={"a": (20, 200, 20), "b": (200, 20, 200)}, shape=(90, 99))
    assert train(photos, "--backbone", backbone, "-o", tmp_path / "m.onnx") == 0
    write_rgb(plant := make_plant(40), tmp_path / "rgb.tif", gsd_m=0.04)
    found = classified(tmp_path / "rgb.tif", plant, tmp_path / "m.onnx")
    assert found.fault_class.isna().all()
    assert found.fault_note.str.contains("knows only close-ups").all()


def test_renderings_give_a_model_with_a_limit_for_each_class(tmp_path, backbone, monkeypatch):
    monkeypatch.setattr(rendered, "COMPACT", backbone)
    rendered.train_on_renderings(TrainFaultsOptions(tmp_path / "model.onnx"), silent, size=0.003)
    model = load_model(tmp_path / "model.onnx")
    assert list(model.max_gsd_m) == list(FAULT_CLASSES)
    for shape in model.shapes:
        assert model.predict(np.zeros((3, *shape, 3), np.uint8))[0].sum(axis=1) == pytest.approx(1, abs=1e-4)


def test_limit_is_the_last_resolution_before_recall_first_fails():
    recall = pd.DataFrame([[0.9, 0.8, 0.3, 0.9], [0.2, 0.9, 0.9, 0.9]], ["a", "b"], [0.01, 0.02, 0.04, 0.08])
    assert rendered.resolution_limits(recall) == {"a": 0.02, "b": 0}


def test_mirrored_and_recompressed_copies_share_a_scene():
    rng = np.random.default_rng(0)
    pictures = [picture((90, 90, 120), rng) for _ in range(20)]
    pictures += [pictures[3][:, ::-1].copy(), cv2.imdecode(cv2.imencode(".jpg", pictures[7])[1], cv2.IMREAD_COLOR)]
    scenes = find_scenes(np.stack(pictures), rng.normal(size=(22, 50)), np.arange(22) % 2)
    assert (len(set(scenes)), scenes[20], scenes[21]) == (20, scenes[3], scenes[7])


@pytest.mark.parametrize("view", [crop_view, paper_view, photo_view])
def test_views_differ_from_the_picture_but_for_the_first(view):
    rng = np.random.default_rng(0)
    original = rng.integers(256, size=(48, 24, 3), dtype=np.uint8)
    views = [view(original, number, rng) for number in [0, *[1, 2, 3, 4] * 5]]
    assert {(one.shape, one.dtype) for one in views} == {(original.shape, original.dtype)}
    assert [np.array_equal(one, original) for one in views] == [True] + [False] * 20


def test_rare_classes_get_more_views():
    assert view_counts(np.repeat([0, 1], [80, 10]), paper=False, crops=False)[[0, -1]].tolist() == [1, 4]


def spoil(photos, case):
    if case == "two examples":
        write_photos(photos, 2, colours={"rare": (1, 2, 3)})
    elif case == "corrupt":
        (photos / "rust/0.png").write_bytes(b"")
    elif case == "copies":
        for number in range(1, 5):
            (photos / f"rust/{number}.png").write_bytes((photos / "rust/0.png").read_bytes())
    elif case == "empty":
        (photos / "none").mkdir()
    return {"empty": photos / "none", "flat": photos / "rust", "missing": photos / "gone"}.get(case, photos)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("two examples", "rare has 2"),
        ("corrupt", "0.png: damaged"),
        ("copies", "near-duplicates are one) to learn from: rust has 1"),
        ("empty", "holds no photos"),
        ("flat", "one subfolder per class"),
        ("missing", "does not exist"),
    ],
)
def test_unusable_photos_get_one_message_and_no_model(tmp_path, backbone, capsys, case, words):
    data = spoil(write_photos(tmp_path / "photos", 5), case)
    assert train(data, "--backbone", backbone, "-o", tmp_path / "model.onnx") == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "model.onnx").exists()

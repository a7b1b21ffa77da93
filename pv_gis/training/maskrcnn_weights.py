"""The weights that Mask R-CNN's training starts from, under Detectron2's names."""

from __future__ import annotations

import pickle  # nosec B403
import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from ..detectors.maskrcnn import ZOO_MODEL, read_lineage
from ..errors import ModelError
from ..modelfile import HEADER_KEY

COCO_MODEL = f"detectron2://{ZOO_MODEL}/137849600/model_final_f10217.pkl"
IMAGENET_MODEL = "timm/resnet50.a1_in1k"
TIMM_TO_DETECTRON = (
    (r"bn(\d)", r"conv\1.norm"),
    (r"downsample\.0", "shortcut"),
    (r"downsample\.1", "shortcut.norm"),
    (r"^conv1", "backbone.bottom_up.stem.conv1"),
    *((f"^layer{stage}", f"backbone.bottom_up.res{stage + 1}") for stage in range(1, 5)),
)
ARRAY_PARTS = {
    ("collections", "OrderedDict"),
    ("_codecs", "encode"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    *((f"numpy.{core}.multiarray", name) for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
    *((f"numpy.{core}.numeric", "_frombuffer") for core in ("core", "_core")),
}


class _ArraysOnly(pickle.Unpickler):
    """Detectron2 publishes pickles of NumPy arrays. This reads them, and refuses any that would run code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ARRAY_PARTS:
            raise pickle.UnpicklingError(f"{module}.{name} is not part of an array")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def _fetch_coco() -> str:
    from detectron2.utils.file_io import PathManager

    return str(PathManager.get_local_path(COCO_MODEL))


def _fetch_imagenet() -> str:
    from huggingface_hub import hf_hub_download

    # The file holds tensors only, so no revision of it can run code.
    return hf_hub_download(IMAGENET_MODEL, "model.safetensors")  # nosec B615


def _locate(source: str) -> Path:
    fetch = {"coco": _fetch_coco, "imagenet": _fetch_imagenet}.get(source)
    if fetch is None:
        return Path(source).expanduser()
    try:
        return Path(fetch())
    except OSError as error:
        other = "imagenet" if source == "coco" else "coco"
        raise ModelError(
            f"The {source} weights can't be downloaded. Check the connection, or give --weights {other} or a file."
        ) from error


def _read(path: Path) -> tuple[dict[str, Any], str]:
    if path.suffix == ".pkl":
        with path.open("rb") as file:
            return _ArraysOnly(file, encoding="latin1").load()["model"], "coco"
    if path.suffix in (".pth", ".pt", ".bin"):
        content = torch.load(path, map_location="cpu", weights_only=True)
        return content.get("model", content), "coco"
    with safe_open(path, "np") as tensors:
        ours = HEADER_KEY in (tensors.metadata() or {})
    return load_file(path), read_lineage(path) if ours else "coco"


def _renamed(name: str) -> str:
    for pattern, replacement in TIMM_TO_DETECTRON:
        name = re.sub(pattern, replacement, name)
    return name


def starting_weights(source: str) -> tuple[dict[str, Any], str]:
    """Tensors and their lineage, from `coco`, `imagenet`, or a file of ours, of Detectron2's or of a ResNet-50."""
    path = _locate(source)
    try:
        weights, lineage = _read(path)
    except (OSError, EOFError, KeyError, RuntimeError, TypeError, pickle.UnpicklingError, SafetensorError) as error:
        raise not_weights(source) from error
    if "layer1.0.conv1.weight" in weights:
        weights, lineage = {_renamed(name): tensor for name, tensor in weights.items()}, "imagenet"
    return {name: torch.as_tensor(tensor) for name, tensor in weights.items()}, lineage


def not_weights(source: str) -> ModelError:
    return ModelError(
        f"{source} is missing, or holds no weights of a ResNet-50. Give --weights coco, imagenet, a model from "
        "`pv-gis train maskrcnn`, or a checkpoint of Detectron2's R50-FPN."
    )

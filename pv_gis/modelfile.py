"""Model files: a header that says what each is for, and ONNX sessions. No model file runs code."""

from __future__ import annotations

import hashlib
import json
import threading
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from .errors import ModelError, OutputError

# The newest format that this release reads. A file is written in the oldest one that can hold it.
FORMAT_VERSION = 2
SHIPPED = Path(__file__).parent / "models"
HEADER_KEY = "pv_gis"
KINDS = {
    "net": "a detector for --method net",
    "svm": "a detector for --method classical",
    "maskrcnn": "a detector for --method maskrcnn",
    "thermal": "a classifier of thermal causes",
    "patterns": "a classifier of thermal patterns",
    "warmth": "a net for evenly warm modules",
    "faults": "an RGB fault classifier",
}
GPU_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider")
_loading = threading.Lock()


def header(kind: str, format_version: int = 1, **facts: Any) -> dict[str, str]:
    """The text metadata that a model file carries. `facts` is whatever its kind needs beside the weights."""
    return {HEADER_KEY: json.dumps({"kind": kind, "format_version": format_version, **facts})}


def unusable(path: Path, kind: str) -> ModelError:
    """The error for a file that can't be read as a model."""
    cause = f"is not {KINDS[kind]}, or is damaged" if path.exists() else "does not exist"
    return ModelError(f"{path} {cause}. Give a model file made by `pv-gis train {kind}`.")


def read_header(metadata: Mapping[str, str], path: Path, kind: str) -> dict[str, Any]:
    """The facts in a model file's metadata, if it is of this kind and of a format that this release knows."""
    if HEADER_KEY not in metadata:
        raise unusable(path, kind)
    facts: dict[str, Any] = json.loads(metadata[HEADER_KEY])
    if facts["format_version"] > FORMAT_VERSION:
        raise ModelError(
            f"{path} was made by a newer PV Inspection (model format {facts['format_version']}). Update it."
        )
    if facts["kind"] != kind:
        raise ModelError(f"{path} is {KINDS[facts['kind']]}, but {KINDS[kind]} is needed here. Give another file.")
    return facts


def load_onnx(path: Path, kind: str) -> tuple[Any, dict[str, Any]]:
    """An ONNX Runtime session, made once per process, and the header's facts.

    It runs on a GPU if ONNX Runtime offers one, else on the calling thread alone: tasks are the parallelism.
    """
    if not path.is_file():
        raise unusable(path, kind)
    with _loading:
        return _session(path.resolve(), kind, path.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _session(path: Path, kind: str, modified_ns: int) -> tuple[Any, dict[str, Any]]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.enable_mem_pattern = False  # DirectML can't, and inputs change their shape anyway
    settings.log_severity_level = 3
    providers = [name for name in GPU_PROVIDERS if name in onnxruntime.get_available_providers()]
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), settings, [*providers, "CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise unusable(path, kind) from error
    return session, read_header(session.get_modelmeta().custom_metadata_map, path, kind)


def unload() -> None:
    """Give back the memory that sessions hold for their largest input. They are made again when next needed."""
    _session.cache_clear()


def write_model(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise OutputError(f"{path} can't be written: {error.strerror}. Choose another place.") from error


def save_onnx(model: Any, path: Path, kind: str, **facts: Any) -> None:
    """Write an `onnx.ModelProto` with its header."""
    from onnx.helper import set_model_props, strip_doc_string

    strip_doc_string(model)  # exporters put the training machine's paths there
    set_model_props(model, header(kind, **facts))
    write_model(path, model.SerializeToString())


def checksum(path: Path) -> str:
    """The SHA-256 by which a run records the model that it used."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

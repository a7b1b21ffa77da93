"""A backbone and a fitted stack as one ONNX graph: `pictures` to `probabilities` and `novelty`."""

from __future__ import annotations

import io
import warnings
from typing import Any

import numpy as np
import onnx
import skl2onnx
import torch
from onnx import helper, numpy_helper
from skl2onnx.algebra import onnx_ops as ops
from skl2onnx.common.data_types import FloatTensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from torch import nn

from ...visual.model import Shape, is_tall
from .lmt import LogisticModelTree
from .selector import TreeSelector
from .stacks import Rows

OPSET = 17
IR_VERSION = 9
# A picture is unknown if it is this many times as far from every class as all but 1 % of examples are from theirs.
# One plant's crops vary far less than the next flight will; a folder of photos already varies in everything.
CROP_SLACK, PHOTO_SLACK = 1.6, 1.15
MIN_HALVED_SIZE = 4096


class WithNovelty(nn.Module):
    """A backbone's features, and how far they are from the nearest class, in units of the classes' own spread."""

    def __init__(self, backbone: nn.Module, rows: Rows, slack: float) -> None:
        super().__init__()
        self.backbone = backbone
        means = np.stack([rows.features[rows.labels == label].mean(axis=0) for label in np.unique(rows.labels)])
        sizes = np.bincount(rows.labels)[rows.labels, None]
        offsets = (rows.features - means[rows.labels]) * sizes / np.maximum(sizes - 1, 1)  # from the others' mean
        spread = offsets.std(axis=0)
        spread += 0.1 * spread.mean() + 1e-6
        limit = slack * np.quantile(np.linalg.norm(offsets / spread, axis=1), 0.99) + 1e-6
        self.register_buffer("means", torch.tensor(means))
        self.register_buffer("unit", torch.tensor(spread * limit, dtype=torch.float32))

    def forward(self, pictures: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.backbone(pictures)
        return features, ((features[:, None] - self.means) / self.unit).square().sum(dim=2).amin(dim=1).sqrt()


def _convert_lmt(scope: Any, operator: Any, container: Any) -> None:
    tree, rows, at = operator.raw_operator, operator.inputs[0], {"op_version": container.target_opset}
    weights, route = tree.weights_.astype(np.float32), tree.route_.astype(np.float32)
    tested = ops.OnnxGather(rows, tree.feature_.astype(np.int64), axis=1, **at)
    yes = ops.OnnxCast(ops.OnnxLessOrEqual(tested, tree.threshold_.astype(np.float32), **at), to=1, **at)
    # (2 yes - 1) @ route - |route|, as in `predict_proba`
    agreement = ops.OnnxGemm(yes, 2 * route, -(route + abs(route)).sum(axis=0), **at)
    leaf = ops.OnnxArgMax(agreement, axis=1, keepdims=0, **at)
    slopes, intercepts = (ops.OnnxGather(part, leaf, axis=0, **at) for part in (weights[:, :-1], weights[:, -1]))
    logits = ops.OnnxAdd(ops.OnnxEinsum(rows, slopes, equation="nf,nfc->nc", **at), intercepts, **at)
    best = ops.OnnxArgMax(logits, axis=1, keepdims=0, **at)
    ops.OnnxGather(tree.classes_.astype(np.int64), best, output_names=operator.outputs[:1], **at).add_to(
        scope, container
    )
    ops.OnnxSoftmax(logits, axis=1, output_names=operator.outputs[1:], **at).add_to(scope, container)


def _selector_shape(operator: Any) -> None:
    operator.outputs[0].type = FloatTensorType([None, len(operator.raw_operator.features_)])


def _convert_selector(scope: Any, operator: Any, container: Any) -> None:
    kept = operator.raw_operator.get_support(indices=True).astype(np.int64)
    settings = {"axis": 1, "op_version": container.target_opset, "output_names": operator.outputs}
    ops.OnnxGather(operator.inputs[0], kept, **settings).add_to(scope, container)


skl2onnx.update_registered_converter(TreeSelector, "TreeSelector", _selector_shape, _convert_selector)
skl2onnx.update_registered_converter(
    LogisticModelTree,
    "LogisticModelTree",
    calculate_linear_classifier_output_shapes,
    _convert_lmt,
    options={"zipmap": [True, False], "raw_scores": [False], "nocl": [True, False], "output_class_labels": [False]},
)


def stack_to_onnx(stack: Pipeline) -> Any:
    """`features` to `probabilities`."""
    settings = {id(stack): {"zipmap": False}, KNeighborsClassifier: {"optim": "cdist"}}
    inputs = [("features", FloatTensorType([None, stack.n_features_in_]))]
    opsets = {"": OPSET, "ai.onnx.ml": 3}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # it reads what scikit-learn 1.11 removes
        return skl2onnx.convert_sklearn(stack, "stack", inputs, options=settings, target_opset=opsets)


def _halve_weights(graph: Any) -> None:
    """Store large weights in 16 bits. ONNX Runtime widens them once, as it loads the file."""
    for tensor in graph.initializer:
        if (
            tensor.data_type == onnx.TensorProto.FLOAT
            and len(tensor.dims) > 1
            and np.prod(tensor.dims) >= MIN_HALVED_SIZE
        ):
            name, values = tensor.name, numpy_helper.to_array(tensor)
            if abs(values).max() < np.finfo(np.float16).max:
                tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
                graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))


def to_onnx(backbone: nn.Module, stack: Pipeline, rows: Rows, shapes: list[Shape]) -> Any:
    file = io.BytesIO()
    axes = {0: "count", 1: "height", 2: "width"} if len(shapes) > 1 else {0: "count"}
    with warnings.catch_warnings(action="ignore"):  # the exporter that needs no further package is deprecated
        torch.onnx.export(
            WithNovelty(backbone, rows, CROP_SLACK if is_tall(shapes[0]) else PHOTO_SLACK).eval(),
            (torch.zeros(2, *shapes[0], 3, dtype=torch.uint8),),
            file,
            input_names=["pictures"],
            output_names=["features", "novelty"],
            dynamic_axes={"pictures": axes},
            opset_version=OPSET,
            dynamo=False,
        )
    first, second = onnx.load_from_string(file.getvalue()).graph, stack_to_onnx(stack)
    _halve_weights(first)
    graph = helper.make_graph(
        [*first.node, *second.graph.node],
        "faults",
        first.input,
        [second.graph.output[1], first.output[1]],
        [*first.initializer, *second.graph.initializer],
    )
    opsets = {entry.domain: entry.version for entry in second.opset_import} | {"": OPSET}
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=IR_VERSION)

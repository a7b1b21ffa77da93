"""The training loop and the ONNX export that the thermal nets share."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from .muon import Muon

WARM_UP_SHARE = 0.03
MUON_RATE = 0.02
ADAM_RATE = 0.004


def fit(net: nn.Module, next_loss: Callable[[], torch.Tensor], steps: int, progress: Callable[[float], None]) -> None:
    """Minimise the loss of one batch after another: Muon for the weights, AdamW for the rest, with linear decay."""
    muon = Muon([weights for weights in net.parameters() if weights.ndim > 1], lr=0)
    adam = torch.optim.AdamW([weights for weights in net.parameters() if weights.ndim <= 1], weight_decay=0.01)
    net.train()
    for step in range(steps):
        net.zero_grad()
        next_loss().backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        schedule = min((step + 1) / (WARM_UP_SHARE * steps), 1 - step / steps)
        for optimiser, rate in ((muon, MUON_RATE), (adam, ADAM_RATE)):
            optimiser.param_groups[0]["lr"] = rate * schedule
            optimiser.step()
        progress((step + 1) / steps)
    net.eval()


def to_onnx(net: nn.Module, inputs: Mapping[str, torch.Tensor], outputs: list[str]) -> Any:
    """The net as an `onnx.ModelProto`. The first axis of each input may have any length."""
    import onnx

    file = io.BytesIO()
    lengths = {name: {0: f"{name}_count"} for name in inputs}
    with warnings.catch_warnings(action="ignore"):  # the exporter that needs no further package is deprecated
        torch.onnx.export(
            net,
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=lengths,
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())

"""The default detector's network, and its way to and from ONNX."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantType, quant_pre_process, quantize_static
from torch import nn
from torch.nn.functional import interpolate, relu

from ..detectors.net import CENTRE, CHANNELS, NET_FORMAT, SURFACE, TABLE
from ..detectors.net_input import NetInput
from ..modelfile import load_onnx, save_onnx


class UNet(nn.Module):
    """About 5,000 multiplications a pixel. With no normalisation layers, its ONNX file is all there is to it."""

    def __init__(self) -> None:
        super().__init__()
        # Even kernels keep each cell centred on the pixels below it.
        self.down2, self.down4 = nn.Conv2d(2, 16, 6, 2, 2), nn.Conv2d(16, 32, 4, 2, 1)
        self.context = nn.Conv2d(2, 32, 3, padding=1, bias=False)
        self.down8, self.down16 = nn.Conv2d(32, 64, 4, 2, 1), nn.Conv2d(64, 96, 2, 2)
        self.up8, self.up4 = nn.Conv2d(96, 64, 1), nn.Conv2d(64, 32, 1)
        self.mix = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in (32, 64, 96, 96, 64, 32, 32))
        self.head = nn.Conv2d(32, CHANNELS, 1)
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
                layer.weight.data *= 1.0 if name.startswith("down") else 0.3
        self.head.bias.data[CENTRE] = -2.0

    def _mixed(self, features: torch.Tensor, *layers: int) -> torch.Tensor:
        for layer in layers:
            features = relu(features + self.mix[layer](features))
        return features

    def forward(self, contrast: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        at2 = relu(self.down2(contrast))
        at4 = self._mixed(relu(self.down4(at2) + self.context(context)), 0)
        at8 = self._mixed(relu(self.down8(at4)), 1)
        at16 = self._mixed(relu(self.down16(at8)), 2, 3)
        at8 = self._mixed(at8 + interpolate(self.up8(at16), scale_factor=2.0), 4)
        at4 = self._mixed(at4 + interpolate(self.up4(at8), scale_factor=2.0), 5, 6)
        # In bfloat16 a side of 2 m would be rounded to 1.6 cm.
        with torch.autocast("cpu", enabled=False):
            return self.head(at4.float())


def _upgraded(weights: dict[str, torch.Tensor], blank: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The weights of a format 1 net in today's shape. It ignores the context, and its tables are its surface."""
    context = {"context.weight": torch.zeros_like(blank["context.weight"])}
    channels = [*range(TABLE), SURFACE]
    return weights | context | {name: weights[name][channels] for name in ("head.weight", "head.bias")}


def read_net(path: Path) -> UNet:
    """A stored net of any format, to go on training."""
    load_onnx(path, "net")  # refuses other kinds of file
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}

    def weights(name: str) -> np.ndarray:
        if name in stored:
            return stored[name]
        scale = stored[f"{name}_scale" if name.endswith("weight") else f"{name}_quantized_scale"]
        return (stored[f"{name}_quantized"].T * scale).T

    net = UNet()
    blank = net.state_dict()
    state = {name: torch.tensor(weights(name)) for name in blank if name in stored or f"{name}_quantized" in stored}
    net.load_state_dict(state if "context.weight" in state else _upgraded(state, blank))
    return net


class _Calibration(CalibrationDataReader):
    def __init__(self, inputs: Iterable[NetInput]) -> None:
        self.feeds = (each.as_batch() for each in inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def write_net(net: UNet, path: Path, typical_inputs: Iterable[NetInput], **facts: Any) -> None:
    """Store the net in 8-bit integers, which run twice as fast. The inputs show what range they must cover."""
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        exact, rounded = Path(folder, "exact.onnx"), Path(folder, "rounded.onnx")
        cells = {2: "rows", 3: "cols"}
        torch.onnx.export(
            net,
            (torch.zeros(1, 2, 64, 64), torch.zeros(1, 2, 16, 16)),
            exact,
            input_names=["contrast", "context"],
            output_names=["maps"],
            dynamic_axes={"contrast": {2: "height", 3: "width"}, "context": cells, "maps": cells},
            opset_version=17,
            dynamo=False,
        )
        quant_pre_process(exact, exact, skip_optimization=True, skip_symbolic_shape=True)
        quantize_static(
            exact,
            rounded,
            _Calibration(typical_inputs),
            per_channel=True,
            reduce_range=True,  # without it, sums overflow on processors that lack VNNI
            activation_type=QuantType.QUInt8,
            # On two channels integers are slower, and the last layer's answers are lengths.
            nodes_to_exclude=["/down2/Conv", "/Relu", "/context/Conv", "/head/Conv"],
        )
        save_onnx(onnx.load(rounded), path, "net", format_version=NET_FORMAT, **facts)

"""`pv-gis train net`: the default detector, from simulated scenes or fine-tuned on a user's labels."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import torch

from ..detectors.net import PX_PER_M, load
from ..files import check_output
from ..jobs import Summary
from ..options import TrainNetOptions
from ..work import Progress
from .labels import SceneSource, scene_source
from .muon import Muon
from .net_targets import Example, loss, prepare, targets, turned
from .unet import UNet, read_net, write_net

SCENE_PX = 176
BATCH = 12
# A scene costs more to draw than to learn from, so each is seen a few times, turned, while it is in the pool.
FRESH_PER_STEP = 2
POOL = 3000
CALIBRATION_BATCHES = 8
STEPS, RATE = 20_000, 0.01
TUNING_STEPS, TUNING_RATE = 600, 0.002


def _batches(sources: list[SceneSource], rng: np.random.Generator) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Inputs and targets, an equal share from each source."""
    pools: list[deque[Example]] = [deque(maxlen=POOL) for _ in sources]
    while True:
        for pool, source in zip(pools, sources, strict=True):
            pool.extend(prepare(*source(rng, SCENE_PX, PX_PER_M)) for _ in range(FRESH_PER_STEP if pool else 4 * BATCH))
        batch = [turned(pool[i], rng) for pool in pools for i in rng.integers(len(pool), size=BATCH // len(pools))]
        inputs = torch.from_numpy(np.stack([example.contrast for example in batch]))
        yield inputs.to(memory_format=torch.channels_last), torch.from_numpy(np.stack(list(map(targets, batch))))


def fit(net: UNet, sources: list[SceneSource], steps: int, rate: float, seed: int, progress: Progress) -> float:
    """Train in place, and return the mean loss of the last steps."""
    net.to(memory_format=torch.channels_last)
    hidden = {name: p for name, p in net.named_parameters() if p.ndim == 4 and not name.startswith("head")}
    others = [p for name, p in net.named_parameters() if name not in hidden]
    optimisers = [Muon(hidden.values(), rate), torch.optim.Adam(others, rate / 4, betas=(0.9, 0.99))]

    def share(step: int) -> float:
        return min((step + 1) / 50, 1, (1 - step / steps) / 0.75)

    schedules = [torch.optim.lr_scheduler.LambdaLR(optimiser, share) for optimiser in optimisers]
    # Elsewhere bfloat16 is emulated, and slower than float32.
    has_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    losses: deque[float] = deque(maxlen=200)
    for step, (inputs, target) in zip(range(steps), _batches(sources, np.random.default_rng(seed)), strict=False):
        with torch.autocast("cpu", enabled=has_bfloat16):
            answer = net(inputs)
        error = loss(answer.permute(0, 2, 3, 1), target)
        net.zero_grad()
        error.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 3.0)
        for stepper in (*optimisers, *schedules):
            stepper.step()
        losses.append(error.item())
        progress("Training the detector", (step + 1) / steps)
    return float(np.mean(losses))


def train_net(options: TrainNetOptions, progress: Progress) -> Summary:
    torch.manual_seed(options.seed)
    check_output(options.output, options.inputs())
    sources = [scene_source(options)]
    if options.data:
        # Simulated scenes stay in the mix, so that the net doesn't forget other plants.
        sources.append(scene_source(replace(options, data=(), area=None)))
    net = read_net(load(options.weights).model) if options.weights or options.data else UNet()
    steps = options.steps or (TUNING_STEPS if options.data else STEPS)
    final = fit(net, sources, steps, TUNING_RATE if options.data else RATE, options.seed, progress)
    batches = islice(_batches(sources, np.random.default_rng(options.seed)), CALIBRATION_BATCHES)
    typical = (np.ascontiguousarray(image) for inputs, _ in batches for image in inputs.numpy())
    write_net(net, options.output, typical, steps=steps, seed=options.seed)
    lines = [f"Trained for {steps:,} steps, to a loss of {final:.3f}.", f"Use it with --model {options.output}"]
    return Summary(lines, {"loss": final})

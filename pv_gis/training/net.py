"""`pv-gis train net`: the default detector, from simulated scenes or fine-tuned on a user's labels."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ..detectors.net import PX_PER_M, load
from ..detectors.net_input import NetInput, net_input
from ..files import check_output
from ..jobs import Summary
from ..options import TrainNetOptions
from ..work import Progress
from .labels import SceneSource, scene_source
from .muon import Muon
from .net_targets import Example, cropped, loss, prepare, targets, turned
from .unet import UNet, read_net, write_net

SCENE_PX = 160
BATCH = 12
# Small crops teach most for their cost. Only the last steps need whole scenes, to learn from what lies far away.
CROP_PX_UNTIL = ((0.3, 96), (0.88, 128), (1.0, SCENE_PX))
# A scene costs more to draw than to learn from, so each is seen several times, turned, while it is in the pool.
FRESH_PER_STEP = 1.25
POOL = 4000
CALIBRATION_SCENES = 96
STEPS, RATE = 22_000, 0.008
TUNING_STEPS, TUNING_RATE = 600, 0.002
WARM_UP_STEPS = 50
# The learning rate falls to nothing over this last share of the steps.
COOLING_SHARE = 0.8
CHECKPOINT_STEPS = 2500


def _batches(sources: list[SceneSource], steps: int, rng: np.random.Generator) -> Iterator[list[Example]]:
    """A batch for each step, with an equal share from each source."""
    pools: list[deque[Example]] = [deque(maxlen=POOL) for _ in sources]
    drawn = 0
    for step in range(steps):
        fresh = int(4 * BATCH + step * FRESH_PER_STEP) - drawn
        drawn += fresh
        for pool, source in zip(pools, sources, strict=True):
            pool.extend(prepare(source(rng, SCENE_PX, PX_PER_M)) for _ in range(fresh))
        crop_px = next(size for until, size in CROP_PX_UNTIL if step < until * steps)
        chosen = [pool[index] for pool in pools for index in rng.integers(len(pool), size=BATCH // len(pools))]
        yield [turned(cropped(example, crop_px, rng), rng) for example in chosen]


def _loss_of(net: UNet, batch: list[Example]) -> torch.Tensor:
    contrast = torch.from_numpy(np.stack([example.contrast for example in batch]))
    context = torch.from_numpy(np.stack([example.context for example in batch]))
    target = torch.from_numpy(np.stack([targets(example) for example in batch]))
    # Elsewhere bfloat16 is emulated, and slower than float32.
    with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
        answer = net(*(each.to(memory_format=torch.channels_last) for each in (contrast, context)))
    return loss(answer.permute(0, 2, 3, 1), target)


def training_steps(net: UNet, sources: list[SceneSource], steps: int, rate: float, seed: int) -> Iterator[float]:
    """Train in place, and yield each step's loss."""
    net.to(memory_format=torch.channels_last)
    hidden = {name: p for name, p in net.named_parameters() if p.ndim == 4 and not name.startswith("head")}
    others = [p for name, p in net.named_parameters() if name not in hidden]
    optimisers = [Muon(hidden.values(), rate), torch.optim.Adam(others, rate / 4, betas=(0.9, 0.99))]

    def share_of_rate(step: int) -> float:
        return min((step + 1) / WARM_UP_STEPS, 1, (1 - step / steps) / COOLING_SHARE)

    schedules = [torch.optim.lr_scheduler.LambdaLR(optimiser, share_of_rate) for optimiser in optimisers]
    for batch in _batches(sources, steps, np.random.default_rng(seed)):
        error = _loss_of(net, batch)
        net.zero_grad()
        error.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 3.0)
        for stepper in (*optimisers, *schedules):
            stepper.step()
        yield error.item()


def _typical_inputs(sources: list[SceneSource], seed: int) -> list[NetInput]:
    rng = np.random.default_rng(seed)
    scenes = (source(rng, SCENE_PX, PX_PER_M) for source in sources for _ in range(CALIBRATION_SCENES // len(sources)))
    return [net_input(scene.image, scene.valid) for scene in scenes]


def checkpoint_path(output: Path) -> Path:
    """Where a long run keeps its net so far. If the run is stopped, `--weights` goes on from there."""
    return output.with_suffix(".checkpoint.onnx")


def train_net(options: TrainNetOptions, progress: Progress) -> Summary:
    torch.manual_seed(options.seed)
    check_output(options.output, options.inputs())
    sources = [scene_source(options)]
    if options.data:
        # Simulated scenes stay in the mix, so that the net doesn't forget other plants.
        sources.append(scene_source(replace(options, data=(), area=None)))
    net = read_net(load(options.weights).model) if options.weights or options.data else UNet()
    steps = options.steps or (TUNING_STEPS if options.data else STEPS)
    rate = TUNING_RATE if options.data else RATE
    typical = _typical_inputs(sources, options.seed)

    recent_losses: deque[float] = deque(maxlen=200)
    for done, step_loss in enumerate(training_steps(net, sources, steps, rate, options.seed), 1):
        recent_losses.append(step_loss)
        progress("Training the detector", done / steps)
        if done % CHECKPOINT_STEPS == 0 and done < steps:
            write_net(net, checkpoint_path(options.output), typical, steps=done, seed=options.seed)
    write_net(net, options.output, typical, steps=steps, seed=options.seed)
    if steps > CHECKPOINT_STEPS:
        checkpoint_path(options.output).unlink(missing_ok=True)

    final = float(np.mean(recent_losses))
    lines = [f"Trained for {steps:,} steps, to a loss of {final:.3f}.", f"Use it with --model {options.output}"]
    return Summary(lines, {"loss": final})

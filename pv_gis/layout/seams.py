"""Where the seams between a table's columns lie, from evidence that is pooled across the table and along it."""

from __future__ import annotations

from dataclasses import dataclass
from operator import itemgetter

import cv2
import numpy as np
from scipy import ndimage

from .appearance import mean_of_seen

# Seams are placed to half a pixel.
SAMPLES_PER_PX = 2
SEAM_BLUR_PX = 1.25
# The standard deviation of normal noise, over its mean size.
SIGMA_PER_MEAN_SIZE = 1.25
# Contrast below this share of the value is float32's rounding, and no pixel counts for more than CLIP usual ones.
ROUNDING, CLIP = 1e-5, 2.5
# The slants that are tried, over how many columns each is judged, and what share of its merit a slant of 1 costs.
SLANTS, SLANT_COLUMNS, SLANT_COST = np.linspace(-0.2, 0.2, 21), 4, 1.5
# The costs below are in standard deviations of the pooled profile, squared and halved, as in a log likelihood.
# How much one column's width may differ from the pitch, as a share of it, and what a joint between racks costs.
PITCH_SIGMA, MAX_STEP_COST = 0.04, 7.0
# With fewer votes than FEW_VOTES the pitch comes from elsewhere, and in perspective it may be out by these factors.
PITCH_SCALES, RESCALING_COST, FEW_VOTES = (1.0, 0.94, 1.06, 0.88, 1.12), 1.5, 5.0
STEP_RANGE = (0.8, 1.35)
# How well a table's end is known, and what it costs if it is no seam, as where something lies over the table.
END_SIGMA_PX, MAX_END_COST = 1.8, 5.0
MAX_REWARD = 3.0
# Most seams are cold lines, so that reading is preferred by this much for each.
COLD_LINE, COLD_LINE_BONUS = 0, 0.4
# The search finds a peak of about this height for each seam in mere noise.
CHANCE_REWARD = 0.85


@dataclass(frozen=True)
class Seams:
    """Seams, in pixels along a table, and how far each stands out of the noise, in standard deviations."""

    at_px: np.ndarray
    strength: np.ndarray
    on_ends: tuple[bool, bool]  # whether the first and the last lie on an end of the table that was seen


def significance(strength: np.ndarray) -> float:
    """By how many standard deviations these seams together are stronger than the best that noise would offer."""
    return float((strength - CHANCE_REWARD).sum() / np.sqrt(max(len(strength), 1)))


def _responses(inside: np.ndarray, pitch_px: float) -> list[np.ndarray]:
    """How much each of a table's (U, V) pixels lies on a line across it, and on a step. 0 where it was not seen."""
    smooth = cv2.GaussianBlur(inside - np.float32(mean_of_seen(inside)), (3, 9), sigmaX=1, sigmaY=SEAM_BLUR_PX)
    padded = np.pad(smooth, ((1, 1), (0, 0)), mode="edge")
    rounding = ROUNDING * float(mean_of_seen(np.abs(inside)))
    responses = []
    for response in (np.diff(padded, 2, axis=0), padded[2:] - padded[:-2]):
        # A hot spot or a caption must not outvote the rest of the table's depth, nor the seams beside it.
        size = mean_of_seen(np.abs(response), axis=1)
        usual = ndimage.median_filter(ndimage.uniform_filter1d(size, round(pitch_px)), round(3 * pitch_px))
        responses.append(np.nan_to_num(np.clip(response / (usual[:, None] + rounding + 1e-12), -CLIP, CLIP)))
    return responses


def seam_profiles(inside: np.ndarray, pitch_px: float) -> np.ndarray:
    """(4, U): how much each place along a table looks like a cold line, a warm line, a step up and a step down.

    `inside` is the table's (U, V) pixels. Each profile is a mean across the table, in units of its own scatter.
    """
    profiles = []
    for response in _responses(inside, pitch_px):
        pooled = response.mean(axis=1)
        pooled -= ndimage.uniform_filter1d(pooled, round(pitch_px))
        scatter = SIGMA_PER_MEAN_SIZE * ndimage.uniform_filter1d(np.abs(pooled), round(4 * pitch_px)) + 0.01
        profiles += [pooled / scatter, -pooled / scatter]
    return np.clip(profiles, -MAX_REWARD, MAX_REWARD)


def seam_slant(inside: np.ndarray, pitch_px: float) -> np.ndarray:
    """(U,): by how many pixels along a table its seams run off for each pixel across it.

    It is the slant along which the lines add up best, nearby. Perspective and lenses change it slowly.
    """
    lines = _responses(inside, pitch_px)[0].astype(np.float32)
    length, depth = lines.shape
    energies = []
    for slant in SLANTS:
        shear = np.array([[1, 0, 0], [slant, 1, -slant * (depth - 1) / 2]])
        # Whole pixels, because interpolation would weaken the noise more at some slants than at others.
        sheared = cv2.warpAffine(lines, shear, (depth, length), flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
        energies.append(ndimage.gaussian_filter1d(np.square(sheared.mean(axis=1)), SLANT_COLUMNS * pitch_px))
    merit = np.array(energies) * (1 - SLANT_COST * np.abs(SLANTS))[:, None] - 1e-9 * np.abs(SLANTS)[:, None]
    return ndimage.gaussian_filter1d(SLANTS[merit.argmax(axis=0)], SLANT_COLUMNS * pitch_px / 2)


def _best_paths(rewards: np.ndarray, pitch: np.ndarray, end_costs: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Viterbi: the samples with the most reward, less the costs of uneven steps and of the first and the last.

    Returns a path and its score for each row of the (K, N) `rewards`.
    """
    steps = np.arange(max(int(STEP_RANGE[0] * pitch.min()), 1), int(STEP_RANGE[1] * pitch.max()) + 1)
    before, ratio = np.arange(len(pitch))[:, None] - steps, steps / pitch[:, None]
    cost = np.minimum(0.5 * np.square((ratio - 1) / PITCH_SIGMA), MAX_STEP_COST + 10 * np.abs(ratio - 1))
    cost[(before < 0) | (ratio < STEP_RANGE[0]) | (ratio > STEP_RANGE[1])] = np.inf
    before = before.clip(0)

    totals, previous = rewards - end_costs[0], np.full(rewards.shape, -1)
    # No step is shorter than a block, so the samples of one block don't depend on each other.
    for start in range(steps[0], len(pitch), steps[0]):
        here = np.arange(start, min(start + steps[0], len(pitch)))
        offers = totals[:, before[here]] - cost[here] + rewards[:, here, None]
        offer, source = offers.max(axis=2), before[here, offers.argmax(axis=2)]
        previous[:, here] = np.where(offer > totals[:, here], source, -1)
        totals[:, here] = np.maximum(offer, totals[:, here])
    return [_traced_back(*row) for row in zip(totals - end_costs[1], previous, strict=True)]


def _traced_back(scores: np.ndarray, previous: np.ndarray) -> tuple[np.ndarray, float]:
    path = [int(np.argmax(scores))]
    while previous[path[-1]] >= 0:
        path.append(previous[path[-1]])
    return np.array(path[::-1]), float(scores.max())


def _end_cost(inward_px: np.ndarray, pitch_px: np.ndarray, is_end: bool) -> np.ndarray:
    """What it costs to put the outermost seam so far inside the place where the table stops, or leaves the flight."""
    cost = np.minimum(0.5 * np.square(inward_px / END_SIGMA_PX), MAX_END_COST) if is_end else np.zeros(len(inward_px))
    return np.where(inward_px < pitch_px, cost, np.inf)


def place_seams(
    profiles: np.ndarray,
    votes: np.ndarray,
    pitch_px: np.ndarray,
    ends_seen: tuple[bool, bool],
) -> Seams:
    """The evenly spaced seams that fit one of the `seam_profiles` best, together with the detector's votes.

    The arrays have a value for each pixel along a table. Where its end was seen, the outermost
    seam is drawn to it.
    """
    span_px = -0.5, len(votes) - 0.5
    slack_px = 2 * END_SIGMA_PX
    places = np.arange(span_px[0] - slack_px, span_px[1] + slack_px, 1 / SAMPLES_PER_PX)

    def sampled(values: np.ndarray) -> np.ndarray:
        return np.interp(places, np.arange(len(values)), values)

    pitch, inward_px = sampled(pitch_px), np.array([places - span_px[0], span_px[1] - places])
    end_costs = np.array([_end_cost(inward, pitch, seen) for inward, seen in zip(inward_px, ends_seen, strict=True)])
    # A table's end outshines any seam, and says nothing of where they are.
    clear_of_ends = inward_px.min(axis=0) > pitch / 3
    strengths = [sampled(profile) * clear_of_ends for profile in profiles]
    rewards = np.array(strengths) + sampled(votes) - CHANCE_REWARD * clear_of_ends
    scales = PITCH_SCALES if np.mean(votes * pitch_px) < FEW_VOTES else PITCH_SCALES[:1]
    paths = {scale: _best_paths(rewards, pitch * scale * SAMPLES_PER_PX, end_costs) for scale in scales}

    def reading(kind: int, scale: float) -> tuple[float, int, np.ndarray]:
        path, merit = paths[scale][kind]
        if kind == COLD_LINE:
            merit += COLD_LINE_BONUS * len(path)
        if scale != 1:
            merit -= RESCALING_COST
        return merit, kind, path

    _, best, path = max((reading(kind, scale) for kind in range(len(profiles)) for scale in scales), key=itemgetter(0))
    strength = np.where(clear_of_ends[path], strengths[best][path], CHANCE_REWARD)
    at_first, at_last = (end_costs[[0, 1], path[[0, -1]]] < MAX_END_COST / 2) & ends_seen
    return Seams(places[path], strength, (bool(at_first), bool(at_last)))

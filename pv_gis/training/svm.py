"""`pv-gis train svm`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from ..detectors.classical.descriptors import DEFAULT_DESCRIPTORS, describe
from ..detectors.classical.svm import Svm, Svms, ramps
from ..detectors.filters import PX_PER_M
from ..errors import DataError
from ..files import check_output
from ..jobs import Summary
from ..modelfile import write_model
from ..options import TrainSvmOptions
from ..work import Progress
from .labels import SceneSource, scene_source
from .svm_examples import MODULE_KINDS, Kind, labelled_outlines

SCENE_PX = 192
# PyRadiomics takes hundreds of times as long for a segment as the batched descriptors do.
SIMULATED_SCENES, LABELLED_SCENES, PYRADIOMICS_SCENES = 1000, 150, 40
MAX_ANOVA_P = 0.001
MIN_ACCURACY = 0.9
FOLDS = 10
MAX_VALIDATED = 10_000
MIN_OF_A_CLASS = 20
# The paper leaves these at scikit-learn's defaults. The L1 part is still that; any more of it, at the paper's
# learning rate, zeroes nearly every weight. The L2 part is stronger.
PENALTY = {"alpha": 0.003, "l1_ratio": 0.005}
KNOT_QUANTILES = np.linspace(0.01, 0.99, 6)
# The kinds of outline that each SVM is asked about, and the odds that one of them is a module. Most empty cells are
# the ground around a table.
TASKS = {
    "segments": ((Kind.MODULE_SEGMENT, Kind.OTHER_SEGMENT, Kind.GAP, Kind.HALF_OR_PAIR), 1.0),
    "cells": ((Kind.MODULE_CELL, Kind.EMPTY_CELL, Kind.GAP), 0.25),
}


@dataclass(frozen=True)
class Examples:
    names: Sequence[str]
    descriptors: np.ndarray
    kind: np.ndarray
    scene: np.ndarray


def collect(draw_scene: SceneSource, scenes: int, names: Sequence[str], seed: int, progress: Progress) -> Examples:
    rng, descriptors, kinds = np.random.default_rng(seed), [], []
    for index in range(scenes):
        progress("Describing segments", index / scenes)
        scene = draw_scene(rng, SCENE_PX, PX_PER_M)
        corners, kind = labelled_outlines(scene, rng)
        descriptors.append(np.nan_to_num(describe(scene.image, corners, names)))
        kinds.append(kind)
    scene_of = np.repeat(np.arange(scenes), [len(kind) for kind in kinds])
    return Examples(names, np.concatenate(descriptors), np.concatenate(kinds), scene_of)


def _classifier(seed: int) -> Pipeline:
    """The paper's settings."""
    settings = {"class_weight": "balanced", "learning_rate": "adaptive", "eta0": 0.5, "penalty": "elasticnet"}
    return make_pipeline(
        StandardScaler(), SGDClassifier(**PENALTY, max_iter=1000, tol=1e-3, random_state=seed, **settings)
    )


def _significant(inputs: np.ndarray, is_module: np.ndarray) -> np.ndarray:
    """Whether ANOVA finds a difference between the classes in any of each descriptor's ramps (N, D, K)."""
    with warnings.catch_warnings(action="ignore"):  # of constant descriptors, which fail the test as they should
        return (f_classif(inputs.reshape(len(inputs), -1), is_module)[1].reshape(inputs.shape[1:]) < MAX_ANOVA_P).any(1)


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.char.mod("%.5g", values).astype(float)


def fit_svm(examples: Examples, kinds: Sequence[Kind], odds: float, seed: int) -> tuple[Svm, float]:
    """The SVM, and its balanced accuracy on scenes that it was not trained on."""
    rows = np.isin(examples.kind, kinds)
    descriptors, scene = examples.descriptors[rows], examples.scene[rows]
    is_module = np.isin(examples.kind[rows], MODULE_KINDS)
    if min(is_module.sum(), (~is_module).sum()) < MIN_OF_A_CLASS or len(np.unique(scene)) < FOLDS:
        raise DataError(
            "Segmentation finds too few of the labelled modules, or too little else, to learn from. "
            "Check that the labels lie on the modules, and label a larger area."
        )
    knots = _rounded(np.quantile(descriptors, KNOT_QUANTILES, axis=0).T)
    chosen = _significant(ramps(descriptors, knots).reshape(len(descriptors), len(knots), -1), is_module)
    if not chosen.any():
        raise DataError("Nothing tells the labelled modules from the rest. Check that the labels lie on the modules.")
    inputs = ramps(descriptors[:, chosen], knots[chosen])

    sample = np.s_[:: -(-len(inputs) // MAX_VALIDATED)]
    margins = cross_val_predict(
        _classifier(seed),
        inputs[sample],
        is_module[sample],
        groups=scene[sample],
        cv=GroupKFold(FOLDS),
        method="decision_function",
    )
    scaler, sgd = classifier = _classifier(seed).fit(inputs, is_module)
    platt = LogisticRegression(class_weight="balanced").fit(classifier.decision_function(inputs)[:, None], is_module)
    slope, weights = platt.coef_[0, 0], sgd.coef_[0] / scaler.scale_
    bias = slope * (sgd.intercept_[0] - weights @ scaler.mean_) + platt.intercept_[0] + np.log(odds)
    weights = _rounded(slope * weights).reshape(chosen.sum(), -1)
    used = weights.any(axis=1)
    svm = Svm(np.array(examples.names)[chosen][used].tolist(), knots[chosen][used], weights[used], float(bias))
    return svm, balanced_accuracy_score(is_module[sample], margins > 0)


def train_svm(options: TrainSvmOptions, progress: Progress) -> Summary:
    check_output(options.output, options.inputs())
    names, scenes = list(DEFAULT_DESCRIPTORS), LABELLED_SCENES if options.data else SIMULATED_SCENES
    if options.all_descriptors:
        from ..detectors.classical.radiomics import paper_descriptors

        names, scenes = list(dict.fromkeys([*names, *paper_descriptors()])), PYRADIOMICS_SCENES
    examples = collect(scene_source(options), options.scenes or scenes, names, options.seed, progress)

    svms: dict[str, Svm] = {}
    lines, counts = [], {"outlines": float(len(examples.kind))}
    for name, (kinds, odds) in TASKS.items():
        progress("Training the SVM", len(svms) / len(TASKS))
        svms[name], counts[f"{name}_accuracy"] = svm, accuracy = fit_svm(examples, kinds, odds, options.seed)
        doubt = f" The paper asks for {MIN_ACCURACY:.0%}." if round(accuracy, 3) < MIN_ACCURACY else ""
        lines.append(
            f"The SVM for {name} uses {len(svm.descriptors)} of {len(names)} descriptors, "
            f"and is {accuracy:.1%} right in {FOLDS}-fold cross-validation.{doubt}"
        )
    write_model(options.output, Svms(**svms).to_json(seed=options.seed, **counts).encode())
    return Summary([*lines, f"Use it with --method classical --model {options.output}"], counts)

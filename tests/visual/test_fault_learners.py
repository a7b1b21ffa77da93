"""The logistic model tree, the selector, the stacks and their ONNX form, on made-up features."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from pv_gis.training.faults import stacks
from pv_gis.training.faults.export import stack_to_onnx
from pv_gis.training.faults.lmt import LogisticModelTree
from pv_gis.training.faults.selector import TreeSelector
from pv_gis.training.faults.stacks import BASE_LEARNERS, META_LEARNERS, Recipe, Rows, Stack, fit_stack

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def rows_of(features, labels, scenes=None):
    scenes = np.arange(len(labels)) if scenes is None else scenes
    return Rows(features.astype(np.float32), labels, scenes, np.ones(len(labels), bool))


def two_regimes(count, seed):
    """One slanted boundary where x0 < 0, and another elsewhere: neither a line nor a few boxes."""
    x = np.random.default_rng(seed).uniform(-1, 1, (count, 3))
    return x, np.where(x[:, 0] < 0, x[:, 1] + x[:, 2] > 0.7, x[:, 1] - x[:, 2] < 0.7).astype(int)


@pytest.mark.parametrize("estimator", [LogisticModelTree(max_iterations=20), TreeSelector()])
def test_tree_and_selector_are_ordinary_estimators(estimator):
    check_estimator(estimator, on_skip=None)


def test_model_tree_splits_where_one_logistic_model_fails():
    train, test = two_regimes(600, 0), two_regimes(2000, 1)
    tree = LogisticModelTree(min_instances=100).fit(*train)
    assert tree.score(*test) > 0.94 > 0.85 > LogisticRegression().fit(*train).score(*test)
    assert 2 <= len(tree.weights_) < 10


def test_model_tree_is_pruned_to_logistic_regression_on_linear_data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 3))
    y = rng.random(800) < 1 / (1 + np.exp(-x @ [2.5, -2, 0]))
    tree = LogisticModelTree(min_instances=200).fit(x, y)
    assert len(tree.weights_) == 1
    assert abs(tree.predict_proba(x) - LogisticRegression().fit(x, y).predict_proba(x)).mean() < 0.06


@given(st.lists(st.integers(0, 39), min_size=2, max_size=2, unique=True))
def test_selector_finds_the_features_that_decide(deciding):
    x = np.random.default_rng(0).normal(size=(300, 40))
    y = (x[:, deciding] > 0) @ [1, 2]
    assert TreeSelector(2).fit(x, y).get_support(indices=True).tolist() == sorted(deciding)


@pytest.mark.parametrize(("number", "meta"), list(enumerate(META_LEARNERS)))
def test_onnx_stack_says_what_scikit_learn_says(number, meta):
    x, y = make_blobs(200, 6, centers=2 + number % 3, cluster_std=5, random_state=number)
    members = (BASE_LEARNERS * 2)[number : number + 3]
    stack = fit_stack(Stack(members, meta), Recipe(paper=number % 2 == 1), rows_of(x[:120], y[:120]))
    session, unseen = onnxruntime.InferenceSession(stack_to_onnx(stack).SerializeToString()), x[120:].astype("f4")
    differences = abs(session.run(["probabilities"], {"features": unseen})[0] - stack.predict_proba(unseen))
    assert np.quantile(differences, 0.95) < 1e-4  # rounding may tip a row over one of a forest's thresholds


def test_onnx_model_tree_routes_rows_to_their_leaves():
    (x, y), unseen = two_regimes(600, 0), two_regimes(200, 1)[0].astype("f4")
    tree = LogisticModelTree(min_instances=100).fit(x, y)
    session = onnxruntime.InferenceSession(stack_to_onnx(tree).SerializeToString())
    assert session.run(["probabilities"], {"features": unseen})[0] == pytest.approx(
        tree.predict_proba(unseen), abs=1e-4
    )


def test_copies_of_a_scene_never_score_for_each_other(monkeypatch):
    """The labels are random, so any score much above a half has leaked."""
    monkeypatch.setattr(stacks, "BASE_LEARNERS", ("kNN", "tree", "NB", "LR", "SVM"))
    monkeypatch.setattr(stacks, "META_LEARNERS", ("LR",))
    scenes = np.repeat(np.arange(80), 5)
    x, y = np.random.default_rng(0).normal(size=(80, 30))[scenes], scenes % 2
    kept_apart = stacks.cross_validate(Recipe(), rows_of(x, y, scenes), print)
    mixed = stacks.cross_validate(Recipe(), rows_of(x, y), print)
    assert max(map(kept_apart.accuracy, kept_apart.probabilities)) < 0.68
    assert min(map(mixed.accuracy, mixed.stacks)) > 0.85

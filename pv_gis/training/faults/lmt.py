"""The logistic model tree of Landwehr, Hall and Frank (2005): LogitBoost models in a pruned decision tree."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

FOLDS = 5
# Friedman, Hastie and Tibshirani's bound on the working response, without which one outlier rules a fit.
MAX_RESPONSE = 3.0
# The search for the number of iterations ends when this many have brought nothing.
PATIENCE = 25


def _with_ones(rows: np.ndarray) -> np.ndarray:
    return np.column_stack([rows, np.ones(len(rows))])


def logit_boost(rows: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
    """Ever better (features + 1, classes) weights. Each step adds, per class, the best line on a single feature."""
    classes = np.arange(weights.shape[1])
    truth, extended = targets[:, None] == classes, _with_ones(rows)
    squares = rows**2
    while True:
        chance = np.clip(softmax(extended @ weights, axis=1), 1e-9, 1 - 1e-9)
        response = np.clip(np.where(truth, 1 / chance, -1 / (1 - chance)), -MAX_RESPONSE, MAX_RESPONSE)
        share = (truth - chance) / response
        share /= share.sum(axis=0)
        mean, mean_response = rows.T @ share, (share * response).sum(axis=0)
        covariance = rows.T @ (share * response) - mean * mean_response
        variance = squares.T @ share - mean**2
        slope = np.divide(covariance, variance, out=np.zeros_like(mean), where=variance > 1e-10 * (1 + mean**2))
        best = (slope * covariance).argmax(axis=0)
        step = np.zeros_like(weights)
        step[best, classes] = slope[best, classes]
        step[-1] = mean_response - (slope * mean)[best, classes]
        weights = weights + (step - step.mean(axis=1, keepdims=True)) * (len(classes) - 1) / len(classes)
        yield weights


@dataclass(frozen=True)
class _Tree:
    """Splits by information gain, and at every node a model that goes on from its parent's."""

    splits: Any
    weights: np.ndarray  # (nodes, features + 1, classes)

    @property
    def children(self) -> np.ndarray:
        return np.column_stack([self.splits.tree_.children_left, self.splits.tree_.children_right])

    def errors(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """How many of the rows that reach each node its model gets wrong."""
        reached = self.splits.decision_path(rows).toarray().T
        return (reached * ((_with_ones(rows) @ self.weights).argmax(axis=2) != targets)).sum(axis=1)

    def leaves(self, errors: np.ndarray, price: float) -> list[int]:
        """CART's pruning: the leaves of the subtree with the least errors + price × leaves."""
        cost, leaves = errors + price, [[node] for node in range(len(errors))]
        for node, (left, right) in reversed(list(enumerate(self.children))):
            if left > 0 and cost[left] + cost[right] < cost[node]:
                cost[node], leaves[node] = cost[left] + cost[right], leaves[left] + leaves[right]
        return leaves[0]


class LogisticModelTree(ClassifierMixin, BaseEstimator):
    """Splits nodes of at least `min_instances` rows. Cross-validation sets the boosting iterations and the pruning.

    Fitted, it is arrays. A row is at the leaf l for which `route_[:, l]` agrees with every test
    `x[feature_] <= threshold_` on the way there (1 yes, -1 no, 0 not on the way). `weights_[l]` gives its logits.
    """

    def __init__(self, min_instances: int = 15, max_iterations: int = 200, random_state: Any = 0) -> None:
        self.min_instances = min_instances
        self.max_iterations = max_iterations
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> LogisticModelTree:
        rows, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        folds = list(KFold(min(FOLDS, len(rows)), shuffle=True, random_state=self.random_state).split(rows))
        self.iterations_ = self._best_iterations(rows, targets, folds)
        tree = self._grow(rows, targets)
        self._flatten(tree, tree.leaves(tree.errors(rows, targets), self._best_price(rows, targets, folds)))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        answers = np.where(rows[:, self.feature_] <= self.threshold_, 1, -1)
        leaf = (answers @ self.route_ - abs(self.route_).sum(axis=0)).argmax(axis=1)
        return softmax((_with_ones(rows) @ self.weights_)[leaf, np.arange(len(rows))], axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _no_model(self) -> np.ndarray:
        return np.zeros((self.n_features_in_ + 1, len(self.classes_)))

    def _best_iterations(self, rows: np.ndarray, targets: np.ndarray, folds: list[Any]) -> int:
        """Found once, at the root, and used at every node: the authors' own short cut."""
        boosts = zip(*(logit_boost(rows[train], targets[train], self._no_model()) for train, _ in folds), strict=True)
        tests = [(_with_ones(rows[test]), targets[test]) for _, test in folds]
        errors: list[int] = []
        for models in islice(boosts, self.max_iterations):
            pairs = zip(tests, models, strict=True)
            errors.append(sum(((held @ weights).argmax(axis=1) != truth).sum() for (held, truth), weights in pairs))
            if len(errors) - np.argmin(errors) > PATIENCE:
                break
        return int(np.argmin(errors)) + 1

    def _grow(self, rows: np.ndarray, targets: np.ndarray) -> _Tree:
        splits = DecisionTreeClassifier(
            criterion="entropy",
            min_samples_split=self.min_instances,
            min_samples_leaf=2,
            random_state=self.random_state,
        ).fit(rows, targets)
        tree = _Tree(splits, np.tile(self._no_model(), (splits.tree_.node_count, 1, 1)))
        # Nodes are numbered so that a parent comes before its children.
        for node, here in enumerate(splits.decision_path(rows).toarray().T.astype(bool)):
            if here.sum() >= FOLDS:
                boost = logit_boost(rows[here], targets[here], tree.weights[node])
                tree.weights[node] = next(islice(boost, self.iterations_ - 1, None))
            if tree.children[node, 0] > 0:
                tree.weights[tree.children[node]] = tree.weights[node]
        return tree

    def _best_price(self, rows: np.ndarray, targets: np.ndarray, folds: list[Any]) -> float:
        """The price of a leaf, in errors, that does best on held-out rows. Of equal ones the highest."""
        prices = np.geomspace(len(rows), 0.25, 24)
        held_out = np.zeros(len(prices))
        for train, test in folds:
            tree = self._grow(rows[train], targets[train])
            fitted, tested = tree.errors(rows[train], targets[train]), tree.errors(rows[test], targets[test])
            held_out += [tested[tree.leaves(fitted, price)].sum() for price in prices]
        return float(prices[held_out.argmin()])

    def _flatten(self, tree: _Tree, leaves: list[int]) -> None:
        route = np.zeros((len(tree.weights),) * 2, np.int8)
        for node, (left, right) in enumerate(tree.children):
            if left > 0:
                route[:, [left, right]] = route[:, [node]]
                route[node, [left, right]] = 1, -1
        tests = route[:, leaves].any(axis=1)
        tests[0] = True  # even a lone leaf has one, so that no array is empty
        self.feature_ = np.maximum(tree.splits.tree_.feature[tests], 0)
        self.threshold_ = tree.splits.tree_.threshold[tests]
        self.route_, self.weights_ = route[tests][:, leaves], tree.weights[leaves]

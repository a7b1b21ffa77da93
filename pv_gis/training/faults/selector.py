"""Feature selection by a decision tree."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted, validate_data


class TreeSelector(SelectorMixin, BaseEstimator):
    """Keeps the first `count` features that a tree splits on, when it always takes the most informative split next.

    The paper gets its twelve by asking for 70 of its 3,150 pictures in each leaf. Counting features instead gives the
    same top of the tree on a data set of any size.
    """

    def __init__(self, count: int = 12, random_state: Any = 0) -> None:
        self.count = count
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> TreeSelector:
        rows, y = validate_data(self, X, y)
        # With a limit on its leaves the tree grows best first, and a split's children are numbered in that order.
        grower = DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=3 * self.count, random_state=self.random_state
        )
        tree = grower.fit(rows, y).tree_
        splits = np.flatnonzero(tree.children_left > 0)
        in_order = tree.feature[splits[np.argsort(tree.children_left[splits])]]
        self.features_ = np.array(list(dict.fromkeys(in_order))[: self.count] or [0])
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.features_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

"""The eight base learners, their stacks, and cross-validation that keeps each scene on one side of every split."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from .lmt import LogisticModelTree
from .selector import TreeSelector

FOLDS, INNER_FOLDS = 5, 3
STACK_SIZES = (3, 4, 5)
META_LEARNERS = ("SVM", "kNN", "LMT", "RF", "MLP", "tree", "LR")
PAPER_RANKING = ("SVM", "kNN", "LMT", "RF", "MLP")


class Stack(NamedTuple):
    members: tuple[str, ...]
    meta: str

    def __str__(self) -> str:
        return f"{' + '.join(self.members)} under {self.meta}"


PAPER_STACK = Stack(PAPER_RANKING[:4], "RF")


@dataclass(frozen=True)
class Rows:
    """Features to learn from. The augmented views of a picture follow it, and share its scene."""

    features: np.ndarray
    labels: np.ndarray  # class numbers
    scenes: np.ndarray
    original: np.ndarray  # False for an augmented view, which is learnt from and never scored

    def __getitem__(self, rows: np.ndarray) -> Rows:
        return Rows(self.features[rows], self.labels[rows], self.scenes[rows], self.original[rows])

    def splits(self, folds: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
        return list(splitter.split(self.labels, self.labels, self.scenes))


@dataclass(frozen=True)
class Recipe:
    """How features are reduced and the learners are set: as in the paper, or for up to `components` of all features."""

    paper: bool = False
    seed: int = 0
    components: int = 256

    def reducer(self, rows: Rows) -> Pipeline:
        if self.paper:
            return make_pipeline(TreeSelector(random_state=self.seed), StandardScaler())
        # Not whitened: the weak components are mostly noise.
        components = min(self.components, rows.features.shape[1], len(rows.labels) // 2)
        return make_pipeline(StandardScaler(), PCA(components, random_state=self.seed))

    def learner(self, name: str, rows: Rows | None = None) -> Any:
        """A base learner for these reduced rows, or without them a meta-learner."""
        paper, seed = self.paper, self.seed
        # Penalties are stated for rows of unit length, whatever the backbone.
        power = 1.0 if rows is None else float(rows.features.var(axis=0).sum())
        svm = SVC(C=3, kernel="poly", degree=2, coef0=1, gamma=(1 if paper else 0.3) / power)
        hidden = 9 if paper else 64  # Weka's (features + classes) / 2
        return {
            "SVM": CalibratedClassifierCV(svm, cv=INNER_FOLDS, ensemble=False),
            "kNN": KNeighborsClassifier(1 if paper else 5 if rows else 9, algorithm="brute"),
            "LMT": LogisticModelTree(min_instances=400, random_state=seed),
            # The limit on leaves is one on the model file's size.
            "RF": RandomForestClassifier(max_leaf_nodes=96, min_samples_leaf=1 if paper else 3, random_state=seed),
            "MLP": MLPClassifier(
                (hidden,),
                alpha=0.1 if power < 100 else 10,
                learning_rate_init=0.01 if power < 100 else 0.002,
                tol=1e-3,
                random_state=seed,
            ),
            "LR": LogisticRegression(C=1e8 if paper else 30 / power if rows else 1, max_iter=300),
            "tree": DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2 if paper else 8, random_state=seed),
            "NB": GaussianNB(var_smoothing=1e-6),
        }[name]

    def reduced(self, rows: Rows) -> tuple[Pipeline, Rows]:
        reducer = self.reducer(rows).fit(rows.features, rows.labels)
        return reducer, Rows(reducer.transform(rows.features), rows.labels, rows.scenes, rows.original)


BASE_LEARNERS = ("SVM", "kNN", "LMT", "RF", "MLP", "LR", "tree", "NB")


def fit_stack(stack: Stack, recipe: Recipe, rows: Rows) -> Pipeline:
    """Features to probabilities. The meta-learner learns from what the members say of scenes they have not seen."""
    reducer, rows = recipe.reduced(rows)
    members = [(name, recipe.learner(name, rows)) for name in stack.members]
    stacked = StackingClassifier(members, recipe.learner(stack.meta), cv=rows.splits(INNER_FOLDS, recipe.seed))
    return Pipeline([*reducer.steps, ("stack", stacked.fit(rows.features, rows.labels))])


@dataclass(frozen=True)
class Scores:
    """What each learner and stack says of every original picture while its scene is held out."""

    labels: np.ndarray
    probabilities: dict[str | Stack, np.ndarray]

    def accuracy(self, model: str | Stack) -> float:
        return float((self.probabilities[model].argmax(axis=1) == self.labels).mean())

    def ranked(self, models: Sequence[Any]) -> list[Any]:
        """The most accurate first, and of equals the one that is surest of the truth."""
        truth = np.arange(len(self.labels)), self.labels
        return sorted(models, key=lambda model: (-self.accuracy(model), -self.probabilities[model][truth].sum()))

    @property
    def stacks(self) -> list[Stack]:
        return [model for model in self.probabilities if isinstance(model, Stack)]


def cross_validate(recipe: Recipe, rows: Rows, told: Callable[[float], None]) -> Scores:
    """Every base learner, and the stacks of the best three, four and five under each meta-learner.

    This is `fit_stack` in each fold, but for the members' predictions, which all stacks share.
    """
    folds = [(train, test[rows.original[test]]) for train, test in rows.splits(FOLDS, recipe.seed)]
    scores = Scores(rows.labels[np.concatenate([test for _, test in folds])], {})
    reduced, outer = [], []
    for fold, (train, test) in enumerate(folds):
        told(0.3 * fold / FOLDS)
        reducer, seen = recipe.reduced(rows[train])
        unseen = reducer.transform(rows.features[test])
        fits = {name: recipe.learner(name, seen).fit(seen.features, seen.labels) for name in BASE_LEARNERS}
        reduced.append(seen)
        outer.append({name: fit.predict_proba(unseen) for name, fit in fits.items()})
    for name in BASE_LEARNERS:
        scores.probabilities[name] = np.concatenate([said[name] for said in outer])
    ranking = PAPER_RANKING if recipe.paper else tuple(scores.ranked(BASE_LEARNERS))[: max(STACK_SIZES)]
    stacks = [Stack(ranking[:size], meta) for size in STACK_SIZES for meta in META_LEARNERS]
    stacked = []
    for fold, (seen, said) in enumerate(zip(reduced, outer, strict=True)):
        told(0.3 + 0.7 * fold / FOLDS)
        inner = {"X": seen.features, "y": seen.labels, "cv": seen.splits(INNER_FOLDS, recipe.seed)}
        held = {
            name: cross_val_predict(recipe.learner(name, seen), **inner, method="predict_proba") for name in ranking
        }
        stacked.append([_meta(recipe.learner(stack.meta), stack, held, seen.labels, said) for stack in stacks])
    scores.probabilities.update(zip(stacks, np.concatenate(stacked, axis=1), strict=True))
    return scores


def _meta(
    meta: Any, stack: Stack, held: dict[str, np.ndarray], labels: np.ndarray, said: dict[str, np.ndarray]
) -> np.ndarray:
    learnt, asked = (np.hstack([opinions[name] for name in stack.members]) for opinions in (held, said))
    return meta.fit(learnt, labels).predict_proba(asked)

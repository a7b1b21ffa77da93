"""Cross-validated scores, as lines of text and as a picture."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay

from ...errors import OutputError
from .stacks import BASE_LEARNERS, FOLDS, META_LEARNERS, Scores, Stack


def score_lines(scores: Scores) -> list[str]:
    """The accuracy of every base learner, and a table of the stacks."""
    groups = list(dict.fromkeys(stack.members for stack in scores.stacks))
    titles = [" + ".join(members) for members in groups]
    width = max(map(len, titles))
    return [
        f"Accuracy over {FOLDS} folds, with scenes kept apart:",
        *(f"  {name:<{width}}{scores.accuracy(name):7.3f}" for name in scores.ranked(BASE_LEARNERS)),
        f"  {'Stacked under':<{width}}" + "".join(f"{meta:>7}" for meta in META_LEARNERS),
        *(
            f"  {title:<{width}}" + "".join(f"{scores.accuracy(Stack(members, meta)):7.3f}" for meta in META_LEARNERS)
            for title, members in zip(titles, groups, strict=True)
        ),
    ]


def draw_confusion(truth: np.ndarray, said: np.ndarray, classes: Sequence[str], title: str, model: Path) -> Path:
    """Write the confusion matrix beside the model."""
    path = model.with_suffix(".confusion.png")
    side_inches = 3 + 0.55 * len(classes)
    figure = Figure(figsize=(side_inches, side_inches), layout="constrained")
    axes = figure.subplots()
    names = [name.replace("$", r"\$") for name in classes]  # or Matplotlib reads a formula
    ConfusionMatrixDisplay.from_predictions(
        truth, said, labels=range(len(classes)), display_labels=names, ax=axes, cmap="Blues", colorbar=False,
        xticks_rotation="vertical", values_format="d",
    )  # fmt: skip
    axes.set(xlabel="Named as", ylabel="True class")
    figure.suptitle(f"{title}\naccuracy {np.mean(truth == said):.3f}", fontsize=10)
    try:
        figure.savefig(path, dpi=130)
    except OSError as error:
        raise OutputError(f"{path} can't be written: {error.strerror}. Choose another place.") from error
    return path

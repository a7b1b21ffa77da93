"""What a person decided about a finding, and how long that holds."""

from __future__ import annotations

from ..schema import DRAWN, EVIDENCE, GEOMETRY, GRADES, LAYERS, OVERRIDES, PLACE, RESOLVED, TYPED_IN
from .history import WORSE_SHARE, is_warmer, loses_more
from .rows import Row, changed, has_own_values, typed_over

DECISION = ("verdict", "class", *OVERRIDES.values())
# Giving a finding one of these classes rejects it.
NO_FAULT = ("normal", "glint", "good")
# A spot without temperatures has no CoA. Whoever judges it is taken to suspect this one.
SUSPECTED_COA = 2
_PRODUCT_COLUMNS = [name for name in LAYERS["findings"] if name not in TYPED_IN]


def has_users_work(row: Row) -> bool:
    """Tell whether a person has drawn the finding, or put anything into its row."""
    return (
        row["source"] == DRAWN
        or row["class"] != row["baseline"].get("detected_class")
        or has_own_values(row, _PRODUCT_COLUMNS)
        or bool(typed_over(row, ["finding_id", *PLACE, *GRADES, *EVIDENCE, GEOMETRY]))
    )


def given_verdict(row: Row) -> str | None:
    """Return the verdict that a person's entries amount to, whether or not it still holds."""
    return "rejected" if row["class"] in NO_FAULT else str(row["verdict"] or "").strip().lower() or None


def verdict_in_force(row: Row) -> str | None:
    return None if row["needs_review"] else given_verdict(row)


def class_in_force(row: Row) -> str | None:
    return row["detected_class"] if row["needs_review"] else row["class"]


def is_open(row: Row) -> bool:
    return row["history"] != RESOLVED and not row["part_of"]


def counts(row: Row) -> bool:
    """Tell whether a finding is in the totals."""
    return is_open(row) and verdict_in_force(row) != "rejected"


def _has_outgrown(judged: Row, now: Row) -> bool:
    grew = now["modules"] > (1 + WORSE_SHARE) * judged["modules"]
    graver = (now["coa"] or 0) > (judged["coa"] or SUSPECTED_COA)
    warmer_in_another_flight = now["survey"] != judged["survey"] and is_warmer(judged, now)
    return grew or graver or loses_more(judged, now) or warmer_in_another_flight


def flag_for_review(row: Row, detected_coa: float | None, detected_loss_modules: float | None) -> None:
    """Set `needs_review` where the finding has outgrown what it showed when a person last decided.

    The baseline keeps what it `showed` at the last write, and what it was `judged_on`. To change an entry, or to clear
    the flag, is to decide again.
    """
    baseline = row["baseline"]
    shows = {name: row[name] for name in ("survey", "modules", "delta_t_k", "delta_t_norm_k")}
    shows |= {"coa": detected_coa, "loss_share": (detected_loss_modules or 0) / (row["modules"] or 1)}
    cleared_flag = baseline.get("needs_review") and not row["needs_review"]
    decided_again = cleared_flag or changed(row, DECISION)
    judged_on = baseline.get("showed" if decided_again else "judged_on") or shows

    is_reclassified = row["class"] != row["detected_class"]
    is_decided = is_reclassified or any(row[name] is not None for name in ("verdict", *OVERRIDES.values()))
    can_outgrow = is_decided and is_open(row) and row["source"] != DRAWN
    row["needs_review"] = can_outgrow and _has_outgrown(judged_on, shows)
    baseline |= {"showed": shows, "judged_on": judged_on if is_decided else None}

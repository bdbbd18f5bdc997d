"""Scores with their intervals, as rows of text."""

from typing import Any

from ..terminal import print_table, printable

Cells = tuple[str, ...]


def overall_rows(scores: dict[str, Any]) -> list[Cells]:
    models = {"this model": scores} | {
        f"{n} baseline": scored for n, scored in scores["baselines"].items()
    }
    rows = [
        (name, _ranged(scored, "macro_f1"), _ranged(scored, "accuracy"))
        for name, scored in models.items()
    ]
    if chance := scores.get("leads", {}).get("chance"):
        rows.append(("guessing", f"{scores['macro_f1'] - chance['difference']:.3f}", ""))
    return [("", "macro-F1", "accuracy"), *rows]


def label_rows(scores: dict[str, Any]) -> list[Cells]:
    rows = [
        (
            label,
            f"{scored['rows']:,}",
            f"{scored['precision']:.3f}",
            f"{scored['recall']:.3f}",
            _ranged(scored, "f1"),
        )
        for label, scored in scores["per_label"].items()
    ]
    return [("label", "rows", "precision", "recall", "F1"), *rows]


def advice(scores: dict[str, Any]) -> str:
    """What to try, if the model is not clearly ahead of every baseline."""
    if all(lead["low"] > 0 for lead in scores.get("leads", {}).values()):
        return ""
    frozen = scores["run"].get("frozen")
    training = {
        True: ", label more rows, or train without --frozen",
        False: ", label more rows, or add unlabelled posts with --adapt",
    }
    return f"To improve it, correct wrong labels{training.get(frozen, ' or label more rows')}."


def print_scores(scores: dict[str, Any]) -> None:
    print(scores["method"], "In brackets are 95% intervals.")
    for rows in (overall_rows(scores), label_rows(scores)):
        print()
        print_table(rows)
    if scores.get("thresholds"):
        print(f"\n{printable(scores['thresholds'])}")
    if "verdict" in scores:  # the first release stored none
        print(f"\n{scores['verdict']} {advice(scores)}".rstrip())


def _ranged(scores: dict[str, Any], name: str) -> str:
    low, high = scores[f"{name}_interval"]
    return f"{scores[name]:.3f} ({low:.3f}–{high:.3f})"

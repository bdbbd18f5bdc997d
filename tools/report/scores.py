"""Scores with their intervals, as rows of text."""

from typing import Any

from ...train.evaluation.verdict import CHANCE, OTHER_MODEL
from .terminal import print_table, printable

Cells = tuple[str, ...]


def overall_rows(scores: dict[str, Any]) -> list[Cells]:
    metrics = _metrics(scores)
    models = {"this model": scores} | {
        n if n == OTHER_MODEL else f"{n} baseline": scored
        for n, scored in scores["baselines"].items()
    }
    rows = [(name, *(_ranged(scored, key) for key in metrics)) for name, scored in models.items()]
    if (chance := scores.get("leads", {}).get("chance")) and "macro_f1" in scores:
        rows.append(("guessing", f"{scores['macro_f1'] - chance['difference']:.3f}", ""))
    return [("", *metrics.values()), *rows]


def group_rows(scores: dict[str, Any]) -> list[Cells]:
    metrics = _metrics(scores)
    rows = [
        (name, f"{group['rows']:,}", *(_ranged(group, key) for key in metrics))
        for name, group in scores.get("by", {}).items()
    ]
    return rows and [("group", "rows", *metrics.values()), *rows]


def agreement(scores: dict[str, Any]) -> str:
    if "krippendorff_alpha" not in scores:
        return ""
    if scores["krippendorff_alpha"] is None:
        return "Krippendorff's alpha needs posts with two labels or more, and two different labels."
    sentence = f"Krippendorff's alpha among the coders is {_ranged(scores, 'krippendorff_alpha')}."
    if kind := scores.get("krippendorff_alpha_kind"):  # earlier releases stored none
        sentence += f" It is the {kind} kind."
    if kind == "ordinal":
        sentence += f" If the labels have no order, it is {scores['nominal_alpha']:.3f} (nominal)."
    if kind == "Hamming":
        sentence += (
            " It counts each label that one coder gave and another did not."
            " To agree on a post is to give it exactly the same labels."
        )
    if scores.get("coder_agreement") is not None:
        sentence += (
            f" A coder agrees with another coder on {scores['coder_agreement']:.1%} of the posts,"
            f" and with the model on {scores['model_agreement']:.1%}. Always giving the commonest"
            f" label would agree on {scores['majority_agreement']:.1%}."
        )
    if scores.get("coder_gap") is not None:
        sentence += (
            f" On average, a coder's rating is {scores['coder_gap']:.2f} from another coder's,"
            f" and {scores['model_gap']:.2f} from the model's."
        )
    return sentence


def adapting(scores: dict[str, Any]) -> str:
    if scores.get("hard_rows") or not (gain := scores.get("run", {}).get("adapting")):
        return ""
    verdict = "made no clear difference"
    if gain["low"] > 0 or gain["high"] < 0:
        verdict = "helped" if gain["low"] > 0 else "did harm"
    metric = "correlation" if "pearson" in scores else "macro-F1"
    kept = "uses them" if gain["is_used"] else "does without them, as the training rows favour that"
    return (
        f"The unlabelled posts {verdict}. On the same rows, the "
        f"{metric} of a linear head was {gain['before']:.3f} without them and {gain['after']:.3f} "
        f"with them, a change of {gain['difference']:+.3f} (95% interval {gain['low']:+.3f} to "
        f"{gain['high']:+.3f}). The final model {kept}."
    )


def label_rows(scores: dict[str, Any]) -> list[Cells]:
    rows = [
        (
            label,
            f"{scored['rows']:,}",
            f"{scored['precision']:.3f}",
            f"{scored['recall']:.3f}",
            _ranged(scored, "f1"),
        )
        for label, scored in scores.get("per_label", {}).items()
    ]
    return rows and [("label", "rows", "precision", "recall", "F1"), *rows]


def advice(scores: dict[str, Any]) -> str:
    """What to try, if the model is not clearly ahead of every baseline."""
    leads = scores.get("leads", {})
    if scores.get("hard_rows") or all(lead["low"] > 0 for lead in leads.values()):
        return ""
    if (hidden := " ".join(scores.get("hidden_cues", ()))) and leads[CHANCE]["low"] <= 0:
        return (
            f"It found nothing in the posts without {hidden}. If these are what your labels mean, "
            "train with --keep-cues. If you collected the posts by them, it needs more rows."
        )
    run = scores["run"]
    if "adapting" in run or run.get("question") or run.get("frozen") is None:
        return "To improve it, correct wrong labels or label more rows."
    other_way = "train without --frozen" if run["frozen"] else "add unlabelled posts with --adapt"
    return f"To improve it, correct wrong labels, label more rows, or {other_way}."


def print_scores(scores: dict[str, Any]) -> None:
    print(scores["method"], "In brackets are 95% intervals.")
    for rows in filter(None, (overall_rows(scores), label_rows(scores), group_rows(scores))):
        print()
        print_table(rows)
    if scores.get("thresholds"):
        print(f"\n{printable(scores['thresholds'])}")
    for sentence in filter(None, (agreement(scores), adapting(scores), scores.get("more_labels"))):
        print(f"\n{sentence}")
    if "verdict" in scores:  # the first release stored none
        print(f"\n{scores['verdict']} {printable(advice(scores))}".rstrip())


def _metrics(scores: dict[str, Any]) -> dict[str, str]:
    if "pearson" in scores:
        return {
            "pearson": "Pearson",
            "spearman": "Spearman",
            "mae": "mean absolute error",
            "rmse": "RMSE",
        }
    return {"macro_f1": "macro-F1", "accuracy": "accuracy"}


def _ranged(scores: dict[str, Any], name: str) -> str:
    low, high = scores[f"{name}_interval"]
    return f"{scores[name]:.3f} ({low:.3f}–{high:.3f})"

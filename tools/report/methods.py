"""A paragraph on what was done, which the user can put into a paper."""

from typing import TYPE_CHECKING, Any

from ...train.evaluation.verdict import OTHER_MODEL

if TYPE_CHECKING:
    from ...train.model_io.metadata import ModelMetadata


def of_classifier(scores: dict[str, Any], *, left_out: int) -> str:
    """`left_out` is the number of scored rows that do not count, as they were picked as hard."""
    run, is_rating = scores["run"], "pearson" in scores
    task = "rated" if is_rating else f"classified ({', '.join(scores['per_label'])})"
    sentences = [
        f"Posts were {task} with pragmax {run['version']}, starting from {started_from(run)}."
    ]
    if training := run.get("training"):
        part = training.partition(", for ")[0].partition(", as ")[0]
        sentences.append(f"We trained {part[0].lower()}{part[1:]}, with the seed {run['seed']}.")
    if question := run.get("question"):
        sentences.append(f"The head read the model's state as it began to answer “{question}”.")
    if run.get("adapting", {}).get("is_used"):
        sentences.append(
            "The encoder had first been trained to guess the hashtags and emoji of "
            f"{run['adapting']['posts']:,} unlabelled posts."
        )
    if run["columns"].get("weak") and training:
        sentences.append(
            "It also learned from another model's labels, which were never scored against."
        )
    sentences += filter(None, [run.get("weak_source")])
    if hidden := scores.get("hidden_cues"):
        sentences.append(f"These were hidden, since they gave a label away: {' '.join(hidden)}.")
    if kept := run.get("kept_cues"):
        sentences.append(f"The model saw these, which mostly settled the label: {' '.join(kept)}.")
    if scores["hard_rows"]:
        return " ".join([*sentences, "It has not been scored on ordinary posts."])
    if (alpha := scores.get("krippendorff_alpha")) is not None:
        low, high = scores["krippendorff_alpha_interval"]
        sentences.append(
            f"Krippendorff's alpha among the coders was {alpha:.2f} "
            f"({scores['krippendorff_alpha_kind']}; 95% interval {low:.2f} to {high:.2f})."
        )
    sentences.append(_of_score(scores))
    if left_out:
        sentences.append(
            f"These figures leave out {left_out:,} more posts, which were picked for labelling "
            "because an earlier model was unsure of them."
        )
    return " ".join(sentences)


def describe_model(model: "ModelMetadata") -> str:
    if not model.history:
        return ""
    commit = f" (commit {model.base_commit})" if model.base_commit else ""
    question = model.pooling.prompt.question
    asked = f", and was asked “{question}”" if question else ""
    return f"That model was trained from {model.base_model}{commit}{asked}."


def started_from(run: dict[str, Any]) -> str:
    encoder, base, commit = run["encoder"], run["base_model"], run["base_commit"]
    if not commit:
        return encoder
    named = f"{base.partition('@')[0]} (commit {commit})"
    is_base = encoder.partition("@")[0] == base.partition("@")[0]
    return named if is_base else f"{encoder}, which was made from {named}"


def main_metric(scores: dict[str, Any]) -> tuple[str, str]:
    """Its key, and its name in a sentence."""
    return ("pearson", "Pearson correlation") if "pearson" in scores else ("macro_f1", "macro-F1")


def _of_score(scores: dict[str, Any]) -> str:
    key, metric = main_metric(scores)
    low, high = scores[f"{key}_interval"]
    names = {"TF-IDF": "a linear model on TF-IDF features", OTHER_MODEL: "the other model"}
    rivals = " and ".join(
        f"{baseline[key]:.2f} for {names[name]}"
        for name, baseline in scores["baselines"].items()
        if name in names
    )
    scored = (
        f"In {folds}-fold cross-validation on {scores['rows']:,} labelled posts"
        if (folds := scores["run"].get("folds"))
        else f"On {scores['rows']:,} posts that were held out of training"
    )
    return (
        f"{scored}, its {metric} was "
        f"{scores[key]:.2f} (95% bootstrap interval {low:.2f} to {high:.2f})"
        f"{f', against {rivals}' if rivals else ''}."
    )

"""Which objective a recipe asks for. A new one is added here."""

import numpy as np

from ...errors import InputError, refuse_unused, unknown_name
from ...flax_models.heads import HeadKind
from ...input_pipeline.labelled.examples import folded
from ...input_pipeline.masking import CUE_KINDS
from ...input_pipeline.order import Negatives
from ...input_pipeline.posts import Dataset
from ...input_pipeline.text.tokenizer import Tokenizer
from ..decision import for_second
from ..metrics import as_matrix
from ..recipe import Recipe
from .classification import Classification, MultiLabel
from .joint import Joint
from .linked_labels import Chain, MultiTask, Powerset
from .objective import Objective
from .pretraining import ClosingCues, MaskedTokens, NextToken, Surrogate

_MOST_PATHS = 16


def make_objective(recipe: Recipe, dataset: Dataset, tokenizer: Tokenizer) -> Objective:
    def masking() -> MaskedTokens:
        return MaskedTokens(CUE_KINDS[recipe.cues], tokenizer.mask_id, tokenizer.vocab_size)

    several = dataset.train.labels.ndim > 1
    match HeadKind(recipe.objective):
        case HeadKind.MASKED_TOKENS:
            return masking()
        case HeadKind.NEXT_TOKEN:
            return NextToken()
        case HeadKind.SURROGATE:
            return ClosingCues() if several else Surrogate()
        case HeadKind.JOINT if several:
            raise InputError(
                f"the joint loss takes one label a post; use cue_pred, not {dataset.name}"
            )
        case HeadKind.JOINT:
            weights = recipe.masking_weight, recipe.surrogate_weight, recipe.contrast_weight
            return Joint(masking(), *weights, recipe.contrast_temperature, recipe.contrast_group)
        case HeadKind.CLASSIFIER:
            return classification_of(recipe, dataset)
        case other:
            raise InputError(f"{other} is a head, and no objective; choose classifier")


def classification_of(recipe: Recipe, dataset: Dataset) -> Classification:
    """With `class_weights`, each class counts alike, or each label's yes as much as its no."""
    labels, sets = dataset.labels, dataset.label_sets
    methods = {
        "a powerset": recipe.powerset,
        "a chain": recipe.chain is not None,
        "task labels": recipe.task_labels,
    }
    asked = [name for name, on in methods.items() if on]
    if len(asked) > 1:
        raise InputError(f"a model cannot have both {asked[0]} and {asked[1]}; leave one out")
    if asked and not sets:
        raise InputError(f"{dataset.name} has one label a row; leave out {asked[0]}")
    uses = np.bincount(dataset.train.labels, minlength=len(sets or labels))
    if recipe.negatives:
        uses[dataset.usual_label] = Negatives.of(dataset, recipe.negatives).an_epoch
    rows = uses.sum()

    def settings(weights: np.ndarray, threshold: float | None = recipe.threshold) -> tuple:
        return labels, tuple(weights.tolist()) * recipe.class_weights, recipe.focal_gamma, threshold

    if not sets:
        threshold = recipe.threshold
        if threshold and len(labels) > 2:
            raise InputError(
                f"a threshold needs two classes, or several labels a post, and {dataset.name} has "
                f"{len(labels)} classes; leave out the threshold"
            )
        of_second = threshold and for_second(threshold, second_is_rarer=dataset.usual_label == 0)
        return Classification(*settings(rows / len(labels) / uses.clip(1), of_second))
    if recipe.powerset:
        seen = np.flatnonzero(uses)
        combinations = tuple(sets[number] for number in seen)
        weights = rows / len(seen) / uses[seen]
        return Powerset(*settings(weights), label_sets=sets, combinations=combinations)
    yes = uses @ as_matrix(sets, len(labels))
    shared = settings((rows - yes).clip(1) / yes.clip(1))
    if recipe.chain is not None:
        return Chain(*shared, label_sets=sets, paths=_paths(recipe.chain, labels))
    if recipe.task_labels:
        own = _numbered(recipe.task_labels, labels)
        if len(own) == len(labels) and recipe.focal_gamma:
            refuse_unused(["the focal loss"], {"the focal loss": "labels that are no task"})
        return MultiTask(*shared, label_sets=sets, own=own)
    return MultiLabel(*shared, label_sets=sets)


def _paths(chain: str, labels: tuple[str, ...]) -> tuple[tuple[int, ...], ...]:
    """Labels that a path leaves out follow it, in their stored order."""
    starts = [_numbered(path, labels) for path in chain.split(";") if path.strip()] or [()]
    if len(starts) > _MOST_PATHS:
        raise InputError(f"the chain has {len(starts)} paths; give at most {_MOST_PATHS}")
    return tuple(tuple(dict.fromkeys([*start, *range(len(labels))])) for start in starts)


def _numbered(names: str, labels: tuple[str, ...]) -> tuple[int, ...]:
    numbers = {folded(label): number for number, label in enumerate(labels)}
    typed = [name.strip() for name in names.split(",") if name.strip()]
    for name in typed:
        if folded(name) not in numbers:
            raise unknown_name("label", name, labels)
    return tuple(dict.fromkeys(numbers[folded(name)] for name in typed))

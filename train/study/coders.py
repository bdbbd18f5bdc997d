"""How far the coders of some posts agree, class by class, and the posts on which they do not."""

import collections
from collections.abc import Hashable, Sequence
from typing import Any

from ...errors import InputError
from ...input_pipeline.labelled.coder_sheets import cells_with_votes, vote_columns
from ...input_pipeline.labelled.examples import (
    Example,
    LabelledData,
    RowId,
    fold_label,
    label_names,
)
from ...input_pipeline.labelled.label_order import in_order
from ...input_pipeline.labelled.sheets import CODER, FINAL, LABEL
from ...input_pipeline.labelled.votes import as_vote, folded_votes, labels_in
from ...input_pipeline.tables.rows import fold_header
from ...input_pipeline.tables.writer import all_columns
from ..evaluation.agreement import (
    Alpha,
    coder_agreement,
    interval_alpha,
    nominal_alpha,
    pairwise_agreement,
)
from .predictions import answer_columns
from .sheet import Sheet


def shared_posts(labelled: LabelledData) -> list[Example]:
    return [example for example in labelled.examples if len(example.votes) > 1]


def agreement(labelled: LabelledData, label_order: str | None = None) -> list[dict[str, Any]]:
    """For all the labels, and for each class against the rest. A correction is no vote."""
    if not (shared := shared_posts(labelled)):
        raise InputError(
            f"no post in {labelled.name} has labels from two coders; give a filled sheet from "
            "each, or name their columns with --coder-columns or --coder-id-column"
        )
    if shared[0].rating is not None:
        ratings = [list(map(float, example.votes)) for example in shared]
        return [_line(None, "interval", interval_alpha(ratings), ratings)]
    units = [folded_votes(example, labelled.multi_label) for example in shared]
    votes = (vote for example in shared for vote in example.votes)
    voted = {fold_label(it): it for vote in votes for it in labels_in(vote, labelled.multi_label)}
    spellings = voted | {fold_label(label): label for label in labelled.labels}
    labels = in_order(label_names(spellings.values()), label_order)
    scores = coder_agreement(labelled, labelled, labels, {}, label_order)
    alpha, ends = scores["krippendorff_alpha"], scores["krippendorff_alpha_interval"]
    lines = [_line(None, scores["krippendorff_alpha_kind"], ends and (alpha, ends), units)]
    for label in labels:
        marks = [[fold_label(label) in vote for vote in unit] for unit in units]
        if given := sum(map(any, marks)):
            lines.append(_line(label, "nominal", nominal_alpha(marks), marks) | {"posts": given})
    return lines


def _line(
    label: str | None, kind: str, alpha: Alpha | None, units: Sequence[Sequence[Hashable]]
) -> dict[str, Any]:
    value, (low, high) = alpha or (None, (None, None))
    pairs, _ = pairwise_agreement(units, [None] * len(units)) or (None, None)
    line = {"label": label, "alpha": value, "low": low, "high": high, "kind": kind}
    disputed = sum(len(set(unit)) > 1 for unit in units)
    return line | {"agreement": pairs, "posts": len(units), "disagreements": disputed}


def coder_count(labelled: LabelledData) -> int:
    """The names that they have or, failing that, the most that any post has."""
    named = {coder for example in labelled.examples for coder in example.coders or [example.coder]}
    return max(len(named - {""}), *(len(example.votes) for example in labelled.examples))


def disputed_posts(labelled: LabelledData) -> list[Example]:
    return [it for it in labelled.examples if len({*folded_votes(it, labelled.multi_label)}) > 1]


def commonest_confusion(labelled: LabelledData) -> tuple[list[str], int] | None:
    pairs = collections.Counter(
        tuple(sorted(votes))
        for example in disputed_posts(labelled)
        if len(votes := {*map(fold_label, example.votes)}) == 2
    )
    spellings = {fold_label(label): label for label in labelled.labels}
    for pair, count in pairs.most_common(1):
        return [spellings.get(vote, vote) for vote in pair], count
    return None


def disagreement_sheet(labelled: LabelledData) -> Sheet:
    """Its `label` is empty, unless the post has been settled. The votes stand beside it."""
    disputed = {example.id: example for example in disputed_posts(labelled)}
    text = labelled.tables[0].text_column
    found = {
        RowId(place, number): row.cells | {text: row.text(table.text_column)}
        for place, table in enumerate(labelled.tables)
        for number, row in enumerate(table.rows())
        if RowId(place, number) in disputed
    }
    source = all_columns(labelled.tables)
    roles = {role: labelled.columns.get(role, []) for role in ("coders", "votes", "labels")}
    beside = {name: source[name] for name in (*roles["coders"], *roles["votes"]) if name in source}
    beside |= vote_columns(list(disputed.values()))
    if one_cell := "coder_id" in labelled.columns:
        beside["votes"] = {str}
    left_out = {*roles["labels"], *labelled.columns.get("coder_id", ())}
    left_out |= {name for table in labelled.tables for name in answer_columns(table)}
    left_out |= {name for name in source if fold_header(name) in (LABEL, CODER)}
    columns = {text: {str}, LABEL: {str}} | beside
    columns |= {name: kind for name, kind in source.items() if name not in {*left_out, *columns}}
    rows = [
        cells_with_votes(example, found[key])
        | ({"votes": " | ".join(example.votes)} if one_cell else {})
        | {LABEL: as_vote(example.labels) if example.is_corrected else None, CODER: FINAL}
        for key, example in disputed.items()
    ]
    sheet = Sheet(columns | {CODER: {str}}, rows, text)
    return sheet.without(())

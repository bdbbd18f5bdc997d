"""Scores a finished model on the rows of a table that it has not seen."""

import dataclasses

import numpy as np

from ... import __version__
from ...input_pipeline.labelled.encoding import note_cut
from ...input_pipeline.labelled.examples import DEV, TEST, TRAIN, LabelledData
from ...input_pipeline.labelled.seen import require_clean
from ...input_pipeline.storage.paths import short_name
from ..evaluation.hard_rows import counted_rows, describe_counted, picked_as_hard
from ..inference.predictor import Predictor
from ..model_io.seen_rows import knows_its_rows, seen_rows
from ..targets.evaluation import Evaluation
from ..targets.registry import target_of_model
from ..targets.target import ScoredPart


def evaluate(
    predictor: Predictor, table: LabelledData, train: LabelledData | None = None
) -> Evaluation:
    """Without `train`, the majority is that of the scored rows."""
    model, target = predictor.folder, target_of_model(predictor.folder.metadata)
    hidden = {"hidden_cues": model.metadata.hidden_cues}
    table, train = (
        dataclasses.replace(table, **hidden),
        train and dataclasses.replace(train, **hidden),
    )
    seen = seen_rows(model, table).seen(table)
    if train:
        train = train.only(train.rows_in(TRAIN) or range(len(train.examples)))
        seen |= np.isin(table.hashes, train.hashes)
    split = next((split for split in (TEST, DEV) if table.rows_in(split)), None)
    rows = table.rows_in(split or TRAIN)
    scored = table.only(row for row in rows if not seen[row])
    require_clean(len(scored.examples), len(rows), model.name, table.name)

    count, hard = len(scored.examples), picked_as_hard(scored)
    left_out = {
        **{f"Rows with {reason}": dropped for reason, dropped in table.dropped.items()},
        "Rows with only another model's label": len(table.weakly_labelled),
        f"Rows that are not marked {split}": len(table.examples) - len(rows),
        "Rows that the model has already seen, or their near copies": len(rows) - count,
    }
    findings = [f"{what}, left out: {number:,}" for what, number in left_out.items() if number]
    method = f"{count:,} {split or 'labelled'} rows are scored.{describe_counted(hard)}"
    if count < len(rows):
        method += f" Rows that the model has already seen are left out: {len(rows) - count:,}."
    if not (train or knows_its_rows(model)):
        method += " It does not record the rows that it learned from; --train would leave them out."
    about = {"model": short_name(model.name), "encoder": model.metadata.base_model}
    about |= {"base_model": model.metadata.base_model, "base_commit": model.metadata.base_commit}
    about["question"] = model.metadata.pooling.prompt.question
    about |= ({"baselines_from": train.name} if train else {}) | {"version": __version__}

    target.truth(scored)  # refuses an unknown label
    typical = train.only(counted_rows(picked_as_hard(train))) if train else None
    typical = typical or scored.only(counted_rows(hard))
    logits = predictor.on_examples(scored.examples)
    note_cut(predictor.truncated, count, predictor.max_length)
    calibration, history = target.calibration_in(model.metadata), model.metadata.history
    return target.evaluate(
        [ScoredPart(scored, logits, calibration, train)],
        typical,
        method=method,
        about=about,
        calibration=calibration,
        scored=scored,
        hard=hard,
        findings=findings,
        label_order=history[-1].get("label_order") if history else None,
    )

"""What the card of a model says if it has learned from Don't Patronize Me!"""

from collections.abc import Sequence

from ...input_pipeline.tasks.pcl import KINDS, OFFICIAL, PCL, SOURCE
from ..evaluation.pcl_scores import TASK_SCORES, with_interval
from ..model_io import pcl_record
from ..model_io.metadata import ModelMetadata

_TERMS = (
    f"**For research only.** It has learned from [Don't Patronize Me!]({SOURCE}), by "
    "Pérez-Almendros, Espinosa-Anke and Schockaert, who share that data for research only. "
    "Ask them before any other use, and cite them. Do not use it to judge a person."
)
SUMMARY = "A detector of patronizing and condescending language in news paragraphs"
EXAMPLE = '"These poor souls have nobody but us to give them hope."'
_MEANINGS = (
    "the writer stands above a group, as its helper",
    "a small act of charity is shown as curing a deep problem",
    "something about the group is taken for granted",
    "the writer speaks for the group, or advises it",
    "a figure of speech softens a hard situation",
    "flowery words stir pity",
    "hardship is praised for making people better or happier",
)
_TASKS = (
    "Task A is the F1 of `pcl`, and task B the mean F1 of the seven kinds. On positives, only the "
    "patronizing paragraphs count, which is easier."
)


def labels(names: Sequence[str]) -> list[str]:
    meanings = {PCL: "the paragraph is patronizing"} | dict(zip(KINDS, _MEANINGS, strict=True))
    return ["## Labels", "\n".join(f"- `{it}`: {meanings[it]}." for it in meanings if it in names)]


def terms(metadata: ModelMetadata) -> list[str]:
    return [_TERMS] if pcl_record.has_learned_pcl(metadata) else []


def scores(metadata: ModelMetadata) -> list[str]:
    stage = metadata.history[-1] if metadata.history else {}
    if not (found := stage.get(pcl_record.SCORES)):
        return []
    is_official = stage[pcl_record.SPLIT] == OFFICIAL
    rows = "the official dev set" if is_official else "a random fifth of the paragraphs"
    titles = TASK_SCORES | {kind: kind for kind in KINDS}
    lines = [
        f"| {titles[name]} | {with_interval(found[name])} |" for name in titles if name in found
    ]
    return [
        "## Scores",
        f"These are from {rows} of SemEval-2022 Task 4, to which nothing was fitted. {_TASKS}",
        "\n".join(["| | F1, with its 95% interval |", "|---|---|", *lines]),
    ]

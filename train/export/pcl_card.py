"""What the card of a model says if it has learned from Don't Patronize Me!"""

from ...input_pipeline.tasks.pcl import KINDS, OFFICIAL, SOURCE
from ..evaluation.pcl_scores import TASK_SCORES, with_interval
from ..model_io import pcl_record
from ..model_io.metadata import ModelMetadata

_TERMS = (
    f"**For research only.** It has learned from [Don't Patronize Me!]({SOURCE}), by "
    "Pérez-Almendros, Espinosa-Anke and Schockaert, who share that data for research only. "
    "Ask them before any other use, and cite them. Do not use it to judge a person."
)
_TASKS = (
    "Task A is the F1 of `pcl`, which says that a news paragraph is patronizing or condescending. "
    "Task B is the mean F1 of the seven kinds. Give it one paragraph at a time."
)


def pcl_terms(metadata: ModelMetadata) -> list[str]:
    return [_TERMS] if pcl_record.has_learned_pcl(metadata) else []


def pcl_scores(metadata: ModelMetadata) -> list[str]:
    stage = metadata.history[-1] if metadata.history else {}
    if not (scores := stage.get(pcl_record.SCORES)):
        return []
    is_official = stage[pcl_record.SPLIT] == OFFICIAL
    rows = "the official dev set" if is_official else "a random fifth of the paragraphs"
    titles = TASK_SCORES | {kind: kind for kind in KINDS}
    lines = [
        f"| {titles[name]} | {with_interval(scores[name])} |" for name in titles if name in scores
    ]
    return [
        "## Scores",
        f"These are from {rows} of SemEval-2022 Task 4, to which nothing was fitted. {_TASKS}",
        "\n".join(["| | F1, with its 95% interval |", "|---|---|", *lines]),
    ]

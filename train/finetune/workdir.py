"""Takes a folder for a run, or checks that the run in it is the same one."""

import contextlib
from collections.abc import Iterator

from ...input_pipeline.storage.locks import locked
from ...input_pipeline.storage.manifests import fingerprint_of
from ...input_pipeline.storage.paths import PathLike
from ..model_io.run_manifest import RunManifest, is_finished
from ..run.workdir import check_resume, other_release, refuse_other_release
from .candidate import given_keys, table_config
from .plan import TrainingPlan


@contextlib.contextmanager
def lock_workdir(plan: TrainingPlan, out: PathLike) -> Iterator[bool]:
    """Gives whether the run has finished."""
    inputs, options, labelled = plan.inputs, plan.inputs.options, plan.splits.labelled
    train_config, summary = plan.default.train_config, plan.summary()
    minutes = 30 if options.adapt_minutes is None else options.adapt_minutes  # as runs store it
    fingerprints = {
        "data": labelled.fingerprint,
        "weights": plan.default.model.fingerprint(),
        "options": repr((options.frozen, plan.splits.folds_asked, minutes)),
    }
    fingerprints |= {"posts": repr(inputs.posts.inputs)} if inputs.posts else {}
    fingerprints |= {"classes": fingerprint_of(inputs.classes)} if options.classes else {}
    if options.question:
        fingerprints["questions"] = fingerprint_of(options.question)
    if inputs.typical:
        fingerprints["posts"] = fingerprint_of([(it.text, it.pair) for it in inputs.typical])
    with locked(out):
        if other_release(out):
            if not is_finished(out):
                refuse_other_release(out)
            # It may have planned otherwise, so only what the user gives is compared.
            stored = RunManifest.read(out)
            given = given_keys(options, labelled) | ({"tuned_layers": None} if options.full else {})
            train_config = table_config(stored.settings | given)
            if bool(inputs.weak) != bool(stored.fingerprints.get("weak labels")):
                fingerprints["data"] = ""
            fingerprints, summary = stored.fingerprints | fingerprints, stored.plan
        else:
            weak = inputs.weak and inputs.weak.teacher
            fingerprints |= {
                "weak labels": fingerprint_of([weak.fingerprint, weak.probabilities.tolist()])
                if weak
                else "",
                "folds": fingerprint_of([fold.held_out for fold in plan.splits.folds]),
                "choices": fingerprint_of([repr(summary), labelled.hidden_cues]),
            }
        check_resume(
            out,
            train_config,
            fingerprints,
            frozen=options.frozen,
            files=labelled.files,
            plan=summary,
        )
        yield is_finished(out)

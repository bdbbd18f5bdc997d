"""A run's folder: whose it is, and what came of it."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from ... import __version__
from ...errors import InputError
from ...input_pipeline.files.manifests import read_manifest, write_manifest
from ...input_pipeline.files.model_names import RUN_MODEL
from ...input_pipeline.files.outputs import remove_partial, require_unused
from ...input_pipeline.files.places import Place, children, remove, resolved, typed_path
from ..key_scopes import unused_keys
from ..progress import Scores
from ..recipe import Recipe

FORMAT_VERSION, _RESULTS_VERSION = 2, 1
_FIRST_RELEASE = "0.1.0"
CHECKPOINTS, FOLDS, ADAPTED, SCORED = "checkpoints", "folds", "adapted", "scored"
_RUN, _RESULTS, SCORES = "run.json", "results.json", "scores.json"
_WORK = (RUN_MODEL, FOLDS, ADAPTED, SCORED)
FREE_TO_CHANGE = (
    *("init_from", "data.path", "log_every", "checkpoint_every"),
    *("micro_batch_tokens", "fsdp", "shard_softmax", "recompute"),
    # The data's fingerprint covers what these do.
    *("data.text_column", "data.label_column", "data.pair_column", "data.split_column"),
    "data.blanks",
)


@dataclasses.dataclass(frozen=True)
class Results:
    steps: int
    kept_step: int
    dev_before: Scores | None
    dev: Scores | None
    test: Scores | None

    @classmethod
    def read(cls, workdir: Place) -> Self | None:
        """None until the run has finished."""
        path = workdir / _RESULTS
        return read_manifest(path, _RESULTS_VERSION, cls) if path.exists() else None

    def write(self, workdir: Place) -> None:
        write_manifest(workdir / _RESULTS, _RESULTS_VERSION, self)


@dataclasses.dataclass(frozen=True)
class _Run:
    settings: dict[str, Any]
    fingerprints: dict[str, str]
    version: str = _FIRST_RELEASE  # of pragmax, when the run began
    files: dict[str, str] = dataclasses.field(default_factory=dict)  # the user's tables, by split

    @classmethod
    def read(cls, workdir: Place) -> Self:
        return read_manifest(workdir / _RUN, FORMAT_VERSION, cls)


def claim(
    workdir: Place,
    recipe: Recipe,
    fingerprints: dict[str, str],
    *,
    frozen: bool = False,
    files: Mapping[str, str] | None = None,
) -> None:
    """Takes an unused folder for this run, or checks that the run in it is the same one.

    Its inputs may have moved, so they are known by their `fingerprints` and not by their paths.
    """
    settings, version = recipe.settings(), __version__
    if not (workdir / _RUN).exists():
        require_unused(workdir)
    elif holds_work(workdir):
        stored = _Run.read(workdir)
        free = {*FREE_TO_CHANGE, *unused_keys(settings, frozen=frozen)}
        changes = [
            f"{key} was {old!r}, not {settings[key]!r}"
            for key, old in (Recipe.defaults() | stored.settings).items()  # a new key was off
            if key not in free and settings.get(key, old) != old
        ] or [
            f"it started from other {name}"
            for name, old in stored.fingerprints.items()
            if fingerprints.get(name) != old
        ]
        if changes:
            raise InputError(
                f"{workdir} holds another run ({', '.join(changes)}); "
                "choose a new folder, or go back to those settings to resume"
            )
        version = stored.version
    run = _Run(settings, fingerprints, version, dict(files or {}))
    write_manifest(workdir / _RUN, FORMAT_VERSION, run)
    remove_partial(workdir)
    remove_partial(workdir / RUN_MODEL)


def began_in_first_release(workdir: Place | None) -> bool:
    """Such a run goes on with the rows and the texts that it began with."""
    return bool(workdir and holds_work(workdir) and _Run.read(workdir).version == _FIRST_RELEASE)


def require_finished(name: str) -> None:
    """Refuses the model of a run that was stopped or is still going, by either of its paths."""
    path = resolved(typed_path(name))
    workdir = path.parent if path.name == RUN_MODEL and not (path / _RUN).exists() else path
    if not ((workdir / _RUN).exists() and (workdir / RUN_MODEL).exists()):
        return
    by_finetune = "options" in _Run.read(workdir).fingerprints  # it calibrates after training
    last_written = (SCORES,) if by_finetune else (_RESULTS, SCORED)
    if not any((workdir / it).exists() for it in last_written):
        raise InputError(
            f"the run in {workdir} has not finished; run its command again to finish it, "
            "or give --unfinished to predict, evaluate or export"
        )


def holds_work(workdir: Place) -> bool:
    started = checkpoint_steps(workdir) or any((workdir / name).exists() for name in _WORK)
    return bool(started) and (workdir / _RUN).exists()


def recorded_settings(workdir: Place) -> dict[str, Any]:
    return _Run.read(workdir).settings if (workdir / _RUN).exists() else {}


def require_shared(workdir: Place) -> None:
    """Every host must see what the first one wrote."""
    if not (workdir / _RUN).exists():
        raise InputError(f"{workdir} is not shared by the hosts; use a bucket or a shared disk")


def checkpoint_steps(workdir: Place) -> list[int]:
    names = (entry.name for entry in children(workdir / CHECKPOINTS))
    return sorted(int(name) for name in names if name.isdecimal())


def drop_checkpoints(workdir: Place) -> None:
    """A finished run needs only its model; its checkpoints are six times that size."""
    remove(workdir / CHECKPOINTS)

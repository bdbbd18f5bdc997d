"""Orbax checkpoints: all that a run needs to go on as if it had never stopped."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint.experimental.v1 as ocp

from ...errors import InputError
from ..progress import Progress
from ..step import State
from .workdir import CHECKPOINTS

FORMAT_VERSION = 1
_KEPT = 2


class Checkpoints:
    def __init__(self, workdir: Path) -> None:
        self._folder = workdir.resolve() / CHECKPOINTS
        self._checkpointer = ocp.training.Checkpointer(
            str(self._folder),
            preservation_policy=ocp.training.preservation_policies.LatestN(_KEPT),  # pyright: ignore[reportArgumentType]
            cleanup_tmp_directories=True,
        )

    def save(self, state: State, progress: Progress) -> None:
        stored = {"format_version": FORMAT_VERSION, **dataclasses.asdict(progress)}
        parts = {"state": _by_name(state), "progress": stored}
        self._checkpointer.save_checkpointables(progress.step, parts, force=True)

    def restore(self, like: State) -> tuple[State, Progress] | None:
        """The latest checkpoint, laid out as `like` is, whatever devices wrote it."""
        latest = self._checkpointer.latest
        if latest is None:
            return None
        shapes = {
            name: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=array.sharding)
            for name, array in _by_name(like).items()
        }
        try:
            parts = self._checkpointer.load_checkpointables(
                latest, {"state": shapes, "progress": None}
            )
        except Exception as error:  # Orbax and TensorStore raise many kinds
            raise InputError(
                f"the checkpoint {self._folder / str(latest.step)} cannot be read "
                f"({type(error).__name__}); remove it to resume from the one before"
            ) from error
        if parts["progress"].pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{self._folder} is from a later release; upgrade pragmax")
        state = jax.tree.unflatten(
            jax.tree.structure(like), [parts["state"][name] for name in shapes]
        )
        return state, Progress(**parts["progress"])

    def close(self) -> None:
        self._checkpointer.close()


def _by_name(state: State) -> dict[str, Any]:
    """Flat names keep the format free of Flax's and Optax's own classes."""
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}

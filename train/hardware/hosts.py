"""One run on several hosts: joining it, and failing together. On one host, all of it is free."""

import contextlib
import logging
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from ...errors import InputError

_MESSAGE_BYTES = 2048


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Call before JAX starts. Without a coordinator, JAX asks the TPU pod, Slurm or Open MPI."""
    loopback = coordinator and coordinator.startswith(("127.", "localhost:"))
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=coordinator if loopback else None,
        )
    except ValueError as error:
        raise InputError(
            f"cannot join the other hosts ({error}); "
            "give --coordinator, --processes and --process-id on each"
        ) from error
    if not is_first():
        logging.getLogger("pragmax").setLevel(logging.WARNING)
    _gather_messages("")  # connects the hosts now, while they are in step


def is_first() -> bool:
    """The first host writes the logs and the model."""
    return jax.process_index() == 0


@contextlib.contextmanager
def together() -> Iterator[None]:
    """No host leaves the block before the others, and bad input on one stops them all."""
    try:
        yield
    except Exception as error:
        _gather_messages(str(error) or type(error).__name__)
        raise
    for host, message in enumerate(_gather_messages("")):
        if message:
            raise InputError(f"on host {host}: {message}")


def on_first(action: Callable[[], object]) -> None:
    with together():
        if is_first():
            action()


def _gather_messages(message: str) -> list[str]:
    if jax.process_count() == 1:
        return [message]
    padded = message.encode(errors="replace")[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES)
    messages = multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))
    return [row.tobytes().decode(errors="replace").strip() for row in messages]

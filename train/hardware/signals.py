"""Holds SIGTERM and Ctrl-C back until a step ends, so that the run can be saved first."""

import contextlib
import itertools
import os
import signal
from typing import Self

import jax
from jax.experimental import multihost_utils

from ...errors import Stopped, handling

_checks = itertools.count()  # over all stages; hosts agree on the check at which to stop


class HeldSignals(contextlib.ExitStack):
    """On one host, holding begins with the first step: until then there is nothing to save."""

    def __init__(self) -> None:
        super().__init__()
        self._received: list[int] = []
        self._several_hosts, self._holding = jax.process_count() > 1, False

    def __enter__(self) -> Self:
        if self._several_hosts:
            self._begin()
        return self

    def after_step(self) -> int | None:
        """The signal, once one has come. Every host calls this once a step."""
        self._begin()
        if self._several_hosts:
            agreed = multihost_utils.reached_preemption_sync_point(next(_checks))
            return signal.SIGTERM if agreed else None
        return self.pending

    @property
    def pending(self) -> int | None:
        """A signal that can be acted on at any moment, as there are no other hosts to agree."""
        return None if self._several_hosts else next(iter(self._received), None)

    def _begin(self) -> None:
        if not self._holding:
            # Among several hosts, JAX catches SIGTERM itself, and tells them all.
            numbers = [signal.SIGINT] if self._several_hosts else [signal.SIGINT, signal.SIGTERM]
            self.enter_context(handling(numbers, self._hold))
            self._holding = True

    def _hold(self, number: int, _: object) -> None:
        if self._received and number == signal.SIGINT:
            raise Stopped(number)
        self._received.append(number)
        if self._several_hosts:
            os.kill(os.getpid(), signal.SIGTERM)
        if number == signal.SIGINT:
            os.write(2, b"saving this step first; press Ctrl-C again to stop without it\n")

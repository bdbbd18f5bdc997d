"""Classifier chains: each label sees those before it."""

import dataclasses
from typing import Any

import jax.numpy as jnp

from ...flax_models.heads import HeadKind
from ...flax_models.multi_label_heads import Structure
from .multi_label import MultiLabel
from .objective import LossInputs, Sums


@dataclasses.dataclass(frozen=True, kw_only=True)
class Chain(MultiLabel):
    """It learns from the true earlier labels, and is scored with its own."""

    head = HeadKind.CHAIN

    paths: Structure

    @property
    def structure(self) -> Structure:
        return self.paths

    def loss_sums(self, logits: Any, inputs: LossInputs) -> Sums:
        targets = self.target_probs(inputs)
        forced = logits.unlinked + jnp.einsum("se,ple->spl", targets, logits.links)
        losses = self.binary_losses(forced, targets[:, None], self.focal_gamma)
        return {"cross_entropy": inputs.total(losses.mean(axis=(1, 2)))}

    def metric_sums(self, logits: Any, inputs: LossInputs) -> Sums:
        return super().metric_sums(logits.logits, inputs)

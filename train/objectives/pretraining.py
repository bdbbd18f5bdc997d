"""Objectives that need no labels: masked tokens, the next token, and the cue that closes a post."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from ...flax_models.heads import HeadKind
from ...input_pipeline import masking
from ...input_pipeline.batch import PADDING, Batch
from ...input_pipeline.packing import one_slot
from ...input_pipeline.posts import NO_LABEL, Posts
from ...input_pipeline.text.cues import Kind
from .objective import Logits, Objective, Question, Sums, rows_of


@dataclasses.dataclass(frozen=True)
class MaskedTokens(Objective):
    """Pragmatic masking of `kinds` of cue, or random masking if there are none."""

    head = HeadKind.MASKED_TOKENS
    watched = "loss"

    kinds: tuple[Kind, ...]
    mask_id: int
    vocab_size: int

    def demand(self, posts: Posts) -> Int[np.ndarray, "posts"]:
        return masking.most_selected(posts, self.kinds)

    def ask(self, batch: Batch, key: PRNGKeyArray) -> Question:
        tokens, selected = masking.mask(batch, key, self.kinds, self.mask_id, self.vocab_size)
        read = jnp.flatnonzero(selected, size=batch.slots)
        asked = jnp.arange(batch.slots) < selected.sum()
        return Question(rows_of(batch, tokens), read, batch.tokens.ravel()[read], asked)


class NextToken(Objective):
    head = HeadKind.NEXT_TOKEN
    watched = "loss"

    def demand(self, posts: Posts) -> Int[np.ndarray, "posts"]:
        return posts.lengths

    def ask(self, batch: Batch, key: PRNGKeyArray) -> Question:
        rows = rows_of(batch, batch.tokens)
        read = jnp.flatnonzero(~rows.ends, size=batch.slots)
        asked = jnp.arange(batch.slots) < jnp.sum(~rows.ends)
        return Question(rows, read, batch.tokens.ravel()[read + 1], asked)


class Surrogate(Objective):
    """Predicts a post's label from its first token."""

    head = HeadKind.SURROGATE
    watched = "loss"

    def demand(self, posts: Posts) -> Int[np.ndarray, "posts"]:
        return one_slot(posts)

    def ask(self, batch: Batch, key: PRNGKeyArray) -> Question:
        asked = batch.post_places != PADDING
        return Question(rows_of(batch, batch.tokens), batch.post_starts, batch.post_labels, asked)


class ClosingCues(Surrogate):
    """Predicts all of a post's closing cues at once: they share the softmax's target equally."""

    def loss_sums(self, logits: Logits, question: Question) -> Sums:
        right = jnp.take_along_axis(jax.nn.log_softmax(logits), question.answers.clip(0), axis=-1)
        losses = -jnp.mean(right, axis=-1, where=question.answers != NO_LABEL)
        return {"cross_entropy": jnp.sum(losses, where=question.asked)}

    def tallies(self, logits: Logits, question: Question) -> Sums:
        """Any of the cues is a hit."""
        labels = question.answers
        scores = jnp.where(labels == NO_LABEL, -jnp.inf, jnp.take_along_axis(logits, labels, -1))
        best = jnp.take_along_axis(labels, scores.argmax(axis=-1, keepdims=True), axis=-1)
        return super().tallies(logits, question._replace(answers=best[:, 0]))

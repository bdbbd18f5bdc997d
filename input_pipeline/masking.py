"""Pragmatic masking (Zhang and Abdul-Mageed, section 3.1), in fixed shapes on packed rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray, UInt32

from .batch import Batch
from .posts import Posts
from .text.cues import Kind

_PARTS = 10_000  # shares are counted in integers, so that every device agrees
CUE_KINDS = {
    "both": (Kind.HASHTAG, Kind.EMOJI),
    "hashtag": (Kind.HASHTAG,),
    "emoji": (Kind.EMOJI,),
    "none": (),  # random masking, the control
}


class Masked(NamedTuple):
    ids: Int[Array, "rows length"]
    selected: Bool[Array, "rows length"]  # where the loss belongs


class MaskRates(NamedTuple):
    selected: float = 0.15  # of a post's tokens
    mask_replaced: float = 0.8  # of those, which become `<mask>`
    random_replaced: float = 0.1  # and which become a random token; the rest stay


PAPERS_RATES = MaskRates()


def mask(
    batch: Batch,
    key: PRNGKeyArray,
    kinds: Sequence[Kind],
    mask_id: int,
    vocab_size: int,
    rates: MaskRates = PAPERS_RATES,
    select: Callable[[Batch, PRNGKeyArray], Bool[Array, "rows length"]] | None = None,
) -> Masked:
    """`select` takes the place of the paper's rule."""
    shuffle, fate, random_token = batch.random_bits(key, 3)
    selected = (
        select(batch, key) if select else select_tokens(batch, shuffle, kinds, rates.selected)
    )
    # Its last digit leads, so that whole tenths give the masks with which stored runs began.
    fate = fate % 10 * (_PARTS // 10) + fate // 10 % (_PARTS // 10)
    replaced = rates.mask_replaced, rates.mask_replaced + rates.random_replaced
    corrupted = jnp.select(
        [fate < round(share * _PARTS) for share in replaced],
        [mask_id, (random_token % vocab_size).astype(batch.tokens.dtype)],
        default=batch.tokens,
    )
    return Masked(jnp.where(selected, corrupted, batch.tokens), selected)


def select_tokens(
    batch: Batch, shuffle: UInt32[Array, "rows length"], kinds: Sequence[Kind], rate: float
) -> Bool[Array, "rows length"]:
    """In each post: whole cues in the order of `shuffle`, then single tokens up to the budget."""
    maskable = batch.kinds != Kind.SPECIAL
    in_cue = jnp.isin(batch.kinds, jnp.array(kinds, batch.kinds.dtype))
    same_post = batch.same_post
    same_cue = same_post & (batch.cues[:, :, None] == batch.cues[:, None, :]) & in_cue[:, None, :]
    to_the_left = batch.positions[:, None, :] < batch.positions[:, :, None]
    mine, theirs = shuffle[:, :, None], shuffle[:, None, :]
    drawn_earlier = same_post & ((theirs < mine) | ((theirs == mine) & to_the_left))

    post_budget = budget(_count(same_post, maskable), rate)
    cue_length = _count(same_cue, in_cue)
    opens_cue = in_cue & (_count(same_cue & to_the_left, in_cue) == 0)

    def room(selected: Array) -> Array:
        return post_budget - _count(same_post, selected)

    def earliest_cue(candidates: Array) -> Array:
        return _count(same_cue, candidates & (_count(drawn_earlier, candidates) == 0)) > 0

    def cues_that_fit(selected: Array) -> Array:
        return opens_cue & ~selected & (cue_length <= room(selected))

    def with_next_cue(selected: Array) -> Array:
        return selected | earliest_cue(cues_that_fit(selected))

    def until_none_fits(selected: Array) -> Array:
        return jax.lax.while_loop(lambda it: cues_that_fit(it).any(), with_next_cue, selected)

    def as_often_as_one_could_fit(selected: Array) -> Array:
        """A GPU would stop at each turn, to tell the host whether there is another."""
        turns = int(budget(np.array(selected.shape[1]), rate)) - 1
        return jax.lax.fori_loop(0, turns, lambda _, it: with_next_cue(it), selected)

    # The first cue is taken even over budget. Room only shrinks, so a skipped cue stays skipped.
    selected = jax.lax.platform_dependent(
        earliest_cue(opens_cue), cuda=as_often_as_one_could_fit, default=until_none_fits
    )
    plain = maskable & ~in_cue
    return selected | (plain & (_count(drawn_earlier, plain) < room(selected)))


def budget(tokens: Int[Array | np.ndarray, "..."], rate: float) -> Any:
    """`max(1, round(rate * tokens))`, half to even."""
    whole, parts = divmod(tokens * round(rate * _PARTS), _PARTS)
    return (whole + (parts + whole % 2 > _PARTS // 2)).clip(min=1)


def most_selected(posts: Posts, kinds: Sequence[Kind], rate: float) -> Int[np.ndarray, "posts"]:
    """A bound on the tokens selected in each post, whatever is drawn."""
    within_budget = budget(posts.lengths - 2, rate)  # less <s> and </s>
    return np.maximum(within_budget, posts.longest_cues) if kinds else within_budget


def _count(
    related: Bool[Array, "rows length length"], flagged: Bool[Array, "rows length"]
) -> Int[Array, "rows length"]:
    """For each token, how many of the tokens related to it are flagged."""
    return jnp.sum(related & flagged[:, None, :], axis=-1)

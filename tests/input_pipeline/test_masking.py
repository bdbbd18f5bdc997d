"""Holds the jitted masking to each rule of the method, on posts made up as lists of pieces."""

import collections
import functools
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pragmax.input_pipeline import masking
from pragmax.input_pipeline.masking_rule import MaskingRule, select_by
from pragmax.input_pipeline.packing import Packer, Shape, one_slot
from pragmax.input_pipeline.posts import Posts
from pragmax.input_pipeline.text.cues import Kind

import samples

MASK, VOCABULARY = 4, 100_000
WORD = (Kind.PLAIN, 1)
BOTH = masking.CUE_KINDS["both"]

cues = st.tuples(st.sampled_from([Kind.HASHTAG, Kind.EMOJI]), st.integers(1, 9))
words = st.tuples(st.just(Kind.PLAIN), st.integers(1, 12))
post_pieces = st.lists(cues | words, max_size=10).filter(lambda p: sum(n for _, n in p) <= 62)


def make_posts(pieces_by_post):
    kinds, numbers, lengths, longest = [], [], [], []
    for pieces in pieces_by_post:
        for number, (kind, size) in enumerate([(Kind.SPECIAL, 1), *pieces, (Kind.SPECIAL, 1)]):
            kinds += [kind] * size
            numbers += [number if kind in BOTH else 0] * size
        lengths.append(2 + sum(size for _, size in pieces))
        longest.append(max((size for kind, size in pieces if kind in BOTH), default=0))
    lengths = np.array(lengths)
    tokens, starts = 5 + np.arange(len(kinds)) % 1000, np.cumsum(lengths) - lengths
    kinds, numbers, longest = np.array(kinds), np.array(numbers), np.array(longest)
    return Posts(tokens, kinds, numbers, starts, lengths, lengths, longest, 0 * lengths)


@functools.partial(jax.jit, static_argnums=2)
def jitted(batch, seed, kinds):
    return masking.mask(batch, jax.random.key(seed), kinds, MASK, VOCABULARY)


def run(pieces_by_post, kinds=BOTH, seed=0, length=64):
    """For each post: its tokens, its tokens after masking, and which were selected."""
    posts, rows = make_posts(pieces_by_post), max(8, len(pieces_by_post))
    (batch,) = Packer((Shape(rows, rows),), length, 1, one_slot).pack(posts)
    batch = jax.tree.map(lambda shards: shards[0], batch)
    masked = jax.device_get(jitted(batch, seed, kinds))
    assert not masked.selected[batch.places < 0].any()
    return [samples.by_post(batch, values) for values in (batch.tokens, *masked)]


def paper_budget(tokens):
    return max(1, round(Fraction(15, 100) * tokens))


def test_budget_is_15_percent_rounded_half_to_even_and_at_least_one():
    expected = [paper_budget(tokens) for tokens in range(600)]
    assert [expected[tokens] for tokens in (0, 10, 30, 50, 62)] == [1, 2, 4, 8, 9]
    assert masking.budget(np.arange(600), 0.15).tolist() == expected
    assert jax.jit(masking.budget, static_argnums=1)(jnp.arange(600), 0.15).tolist() == expected


@pytest.mark.parametrize("kinds", masking.CUE_KINDS.values(), ids=masking.CUE_KINDS)
@settings(max_examples=150)
@given(st.lists(post_pieces, min_size=1, max_size=8), st.integers(0, 1000))
def test_selection_follows_every_rule(kinds, pieces_by_post, seed):
    bounds = masking.most_selected(make_posts(pieces_by_post), kinds, 0.15)
    results = zip(pieces_by_post, bounds, *run(pieces_by_post, kinds, seed), strict=True)
    for pieces, bound, before, after, selected in results:
        budget = paper_budget(len(selected) - 2)
        parts = np.split(selected[1:-1], np.cumsum([size for _, size in pieces], dtype=int))
        cue_parts = [part for (kind, _), part in zip(pieces, parts, strict=False) if kind in kinds]
        taken = [len(part) for part in cue_parts if part.all()]
        skipped = [len(part) for part in cue_parts if not part.any()]
        room = budget - sum(taken)
        plain = len(selected) - 2 - sum(map(len, cue_parts))

        assert not selected[[0, -1]].any(), "special tokens are never selected"
        assert len(taken) + len(skipped) == len(cue_parts), "a cue is whole or untouched"
        assert taken or not cue_parts, "the first cue is always taken"
        assert room >= 0 or len(taken) == 1, "only the first cue may go over budget"
        assert all(size > room for size in skipped), "a later cue is taken if it fits"
        assert selected.sum() - sum(taken) == min(max(room, 0), plain), "single tokens fill up"
        assert selected.sum() <= bound, "the gathered buffer holds every selection"
        assert np.array_equal(before[~selected], after[~selected]), "the rest is unchanged"


@pytest.mark.parametrize("rate", [0.01, 0.15, 1.0])
def test_a_gpus_fixed_loop_selects_what_the_open_one_does(monkeypatch, rate):
    most_cues = [(Kind.EMOJI, 1)] * 62
    mixed = [(Kind.HASHTAG, 3), WORD, (Kind.EMOJI, 1), (Kind.HASHTAG, 7)] * 5
    (batch,) = Packer((Shape(3, 3),), 64, 1, one_slot).pack(make_posts([most_cues, mixed, [WORD]]))
    batch = jax.tree.map(lambda shards: jnp.asarray(shards[0]), batch)
    (shuffle,) = batch.random_bits(jax.random.key(0), 1)

    def selected(branch):
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda it, **ways: ways[branch](it))
        return masking.select_tokens(batch, shuffle, BOTH, rate)

    np.testing.assert_array_equal(selected("cuda"), selected("default"))


def test_first_cue_is_masked_whole_even_over_budget():
    *_, (selected,) = run([[WORD, (Kind.HASHTAG, 9), WORD]])
    assert np.flatnonzero(selected).tolist() == list(range(2, 11))


def test_cues_are_shuffled_evenly_whatever_their_length():
    # The budget is 3. Drawn first, the 5 is taken alone; otherwise the 2 and the 1 both fit.
    post = [(Kind.HASHTAG, 5), (Kind.EMOJI, 2), (Kind.EMOJI, 1), (Kind.PLAIN, 12)]
    *_, selected = run([post] * 3000)
    outcomes = collections.Counter(tuple(np.flatnonzero(one).tolist()) for one in selected)
    assert set(outcomes) == {(1, 2, 3, 4, 5), (6, 7, 8)}
    assert outcomes[1, 2, 3, 4, 5] / 3000 == pytest.approx(1 / 3, abs=0.03)


def test_single_tokens_are_drawn_evenly():
    *_, selected = run([[(Kind.PLAIN, 20)]] * 3000)
    assert np.mean(selected, axis=0)[1:-1] == pytest.approx(3 / 20, abs=0.025)


def test_selected_tokens_are_corrupted_80_10_10_each_by_itself():
    before, after, _ = (np.array(part)[:, 1:5] for part in run([[(Kind.EMOJI, 4), WORD]] * 3000))
    masked, kept = after == MASK, after == before
    assert [masked.mean(), kept.mean()] == pytest.approx([0.8, 0.1], abs=0.012)
    assert masked.all(axis=1).mean() == pytest.approx(0.8**4, abs=0.03)
    assert after[~masked & ~kept].mean() == pytest.approx(VOCABULARY / 2, rel=0.06)


def test_masks_change_with_the_key_and_not_with_the_packing():
    posts = [[(Kind.PLAIN, 5 + number), (Kind.EMOJI, 2)] for number in range(20)]
    usual, wide, redrawn = (
        np.concatenate(run(posts, **options)[1]) for options in ({}, {"length": 128}, {"seed": 1})
    )
    assert np.array_equal(usual, wide)
    assert not np.array_equal(usual, redrawn)


def packed(posts, length=64):
    (batch,) = Packer((Shape(len(posts), len(posts)),), length, 1, one_slot).pack(posts)
    return jax.tree.map(lambda shards: shards[0], batch)


def test_other_rates_select_and_replace_their_shares():
    batch, rates = packed(make_posts([[(Kind.PLAIN, 60)]] * 400)), masking.MaskRates(0.4, 0.55, 0.2)
    ids, selected = jax.device_get(masking.mask(batch, jax.random.key(0), (), MASK, 10**6, rates))
    assert set(selected.sum(axis=1).tolist()) == {24}
    masked, kept = (ids == MASK)[selected], (ids == batch.tokens)[selected]
    assert (masked.mean(), kept.mean()) == pytest.approx((0.55, 0.25), abs=0.02)  # 4 deviations


def test_a_users_rule_sees_each_post_alike_however_it_is_packed():
    class CuesAndSomeWords(MaskingRule):
        def select(self, post, key):
            return (post.cues > 0) | jax.random.bernoulli(key, 0.3, post.tokens.shape)

    pieces = [[(Kind.PLAIN, n), (Kind.EMOJI, 2), (Kind.HASHTAG, 3)] for n in range(1, 40)]
    posts, found = make_posts(pieces), []
    for batch in (packed(posts), packed(posts, 160)):
        selected = select_by(CuesAndSomeWords(), (Kind.EMOJI,), 0.15, batch, jax.random.key(0))
        assert not selected[batch.kinds == Kind.SPECIAL].any()
        assert selected[batch.kinds == Kind.EMOJI].all()
        assert 0.15 < selected[batch.kinds == Kind.HASHTAG].mean() < 0.45
        found.append([own.tolist() for own in samples.by_post(batch, np.asarray(selected))])
    assert found[0] == found[1]

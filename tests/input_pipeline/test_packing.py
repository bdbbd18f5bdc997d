import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pragmax.input_pipeline.packing import Packer, fill_rows, one_slot
from pragmax.input_pipeline.posts import Posts
from pragmax.input_pipeline.sampler import Sampler, permute, sample


def numbered_posts(lengths):
    """Every token is different, and a post's label is its number."""
    lengths = np.array(lengths)
    tokens, starts = 1 + np.arange(lengths.sum()), np.cumsum(lengths) - lengths
    zeros, numbers = 0 * tokens, np.arange(len(lengths))
    return Posts(tokens, zeros, zeros, starts, lengths, lengths // 2, lengths - 1, numbers)


def tweet_lengths(count, seed=0):
    return np.random.default_rng(seed).gamma(3, 9, count).astype(int).clip(7, 64)


def hungry(posts):
    return posts.longest_cues


@given(
    st.lists(st.integers(2, 64), min_size=1, max_size=120),
    st.sampled_from([1, 3, 8]),
    st.sampled_from([64, 256, 4096]),
    st.sampled_from([one_slot, hungry]),
)
def test_every_post_is_packed_once_and_whole_within_its_slots(
    lengths, shards, tokens, max_predictions
):
    posts = numbered_posts(lengths)
    unlike = [numbered_posts([60, 60, 5])]
    packer = Packer.fitted(
        unlike,
        length=64,
        shards=shards,
        max_predictions=max_predictions,
        max_tokens=tokens,
        max_shapes=2,
    )
    seen = []
    for batch in packer.pack(posts, first_place=7):
        for share in range(shards):
            places = batch.places[share].ravel()
            numbers = batch.post_labels[share][batch.post_places[share] >= 0]
            assert max_predictions(posts)[numbers].sum() <= batch.slots
            assert (places >= 0).sum() == posts.lengths[numbers].sum()
            for start, number in zip(batch.post_starts[share], numbers, strict=False):
                positions = np.arange(lengths[number])
                at = share, start // 64, start % 64 + positions
                assert np.array_equal(batch.tokens[at], 1 + posts.starts[number] + positions)
                assert np.array_equal(batch.positions[at], positions)
                assert np.array_equal(batch.segments[at], positions >= lengths[number] // 2)
                assert np.all(batch.places[at] == 7 + number)
            seen += numbers.tolist()
    assert sorted(seen) == list(range(len(lengths)))


def test_rows_are_nearly_full_in_a_large_batch():
    posts = numbered_posts(tweet_lengths(8192))
    rows, _ = fill_rows(posts.lengths, 64)
    assert posts.lengths.sum() / ((rows.max() + 1) * 64) > 0.97


def test_many_lengths_come_in_few_shapes_with_little_waste():
    batches = [numbered_posts(tweet_lengths(32, seed)) for seed in range(400)]
    packer = Packer.fitted(
        batches[:100], length=64, shards=1, max_predictions=one_slot, max_tokens=2048, max_shapes=3
    )
    packed = [batch for posts in batches for batch in packer.pack(posts)]
    assert len({(batch.tokens.shape, batch.slots) for batch in packed}) == 3
    assert np.concatenate([batch.places.ravel() >= 0 for batch in packed]).mean() > 0.85


@given(st.integers(1, 3000), st.integers(0, 100))
def test_a_shuffle_is_a_permutation(size, seed):
    assert sorted(permute(np.arange(size), size, (seed,))) == list(range(size))


def test_a_shuffle_sends_a_post_anywhere():
    firsts = [permute(np.arange(1), 10, (seed,))[0] for seed in range(3000)]
    assert np.bincount(firsts) / 3000 == pytest.approx(0.1, abs=0.025)


def test_an_epoch_has_each_post_of_the_sample_once_in_a_new_order():
    order = Sampler(tweet_lengths(1000), batch_size=16, seed=3, limit=100)
    first, second = (
        np.concatenate([order.batch(step) for step in steps]) for steps in (range(7), range(7, 14))
    )
    assert sorted(first) == sorted(second) == sample(1000, 100, seed=3).tolist()
    assert first.tolist() != second.tolist()
    assert set(first) != set(sample(1000, 100, seed=4))


@given(st.integers(1, 9000), st.sampled_from([1, 7, 32, 3000, 5000]))
@settings(max_examples=25)
def test_all_batches_but_an_epochs_last_are_full_and_no_post_is_missed(count, batch_size):
    order = Sampler(tweet_lengths(count), batch_size, seed=0)
    batches = [order.batch(step) for step in range(order.steps_per_epoch)]
    assert all(len(batch) == batch_size for batch in batches[:-1])
    assert sorted(np.concatenate(batches)) == list(range(count))


def test_small_batches_leave_less_than_a_row_of_fourteen_empty():
    posts = numbered_posts(tweet_lengths(20_000))
    order = Sampler(posts.lengths, batch_size=32, seed=0)
    batches = [posts.take(order.batch(step)) for step in range(400)]
    packer = Packer.fitted(
        batches[::4], length=64, shards=1, max_predictions=one_slot, max_tokens=2048, max_shapes=2
    )
    packed = [batch for posts in batches for batch in packer.pack(posts)]
    assert np.concatenate([batch.places.ravel() >= 0 for batch in packed]).mean() > 13 / 14


def test_stratified_batches_still_change_from_epoch_to_epoch():
    order = Sampler(np.arange(200), batch_size=8, seed=0)
    batches = [frozenset(order.batch(step)) for step in range(10 * order.steps_per_epoch)]
    assert len(set(batches)) == len(batches)
    assert all(sorted(post // 25 for post in batch) == list(range(8)) for batch in batches)


def test_any_step_of_a_huge_corpus_is_found_directly():
    batch = Sampler(np.broadcast_to(30, 150_000_000), batch_size=8192, seed=0).batch(50_000)
    assert len(set(batch)) == 8192
    assert batch.mean() == pytest.approx(75_000_000, rel=0.03)

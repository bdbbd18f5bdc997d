"""Packs any number of posts into micro-batches of a few fixed shapes.

A bin is what one device gets of one micro-batch.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int

from .batch import PADDING, Batch
from .posts import Posts, ragged_range
from .text.cues import Kind

MaxPredictions = Callable[[Posts], Int[np.ndarray, "posts"]]
"""The most slots that each post can need; at least one."""

SHORTEST_ROW, _LONGEST_SINGLE_ROW = 64, 512
SHORT_POST = 8  # tokens; a micro-batch has slots enough to be full of such posts
_ATTENTION_DOUBLES_AT = 3000  # tokens in a row, at which it costs as much as all else
_WORTH_A_SHAPE = 0.01  # the share of the work that one more compilation must save


class Shape(NamedTuple):
    rows: int
    slots: int


class _Bundles(NamedTuple):
    """Rows that stay in one bin: each row by itself, or all the rows of a group of posts."""

    of_post: Int[np.ndarray, "posts"]
    starts: Int[np.ndarray, "posts"]  # into the bundle's flattened rows
    rows: Int[np.ndarray, "bundles"]
    slots: Int[np.ndarray, "bundles"]

    @classmethod
    def of(
        cls, posts: Posts, length: int, max_predictions: MaxPredictions, group: int | None
    ) -> Self:
        if group is None:
            bundle, starts = fill_rows(posts.lengths, length)
        else:
            # Every nth post, because a batch runs from its shortest post to its longest.
            groups = math.ceil(len(posts) / group)
            bundle, starts = np.arange(len(posts)) % groups, np.empty(len(posts), int)
            for number in range(groups):
                row, offset = fill_rows(posts.lengths[number::groups], length)
                starts[number::groups] = row * length + offset
        rows = np.zeros(bundle.max() + 1, int)
        np.maximum.at(rows, bundle, starts // length + 1)
        return cls(bundle, starts, rows, np.bincount(bundle, max_predictions(posts)).astype(int))

    def ranks(self) -> Int[np.ndarray, "bundles"]:
        """Bundles go round the bins, most slots first, so that the bins need about as many."""
        return np.argsort(np.argsort(-self.slots, kind="stable"))

    def layouts(self, max_rows: int, shards: int) -> Iterator[tuple[int, Shape]]:
        """Rising numbers of bins, each with the shape that it needs, up to a bundle a bin."""
        fewest, ranks = math.ceil(self.rows.sum() / (max_rows * shards)) * shards, self.ranks()
        enough = math.ceil(len(ranks) / shards) * shards
        for bins in range(min(fewest, enough), enough + 1, shards):
            rows, slots = (
                np.bincount(ranks % bins, need).max() for need in (self.rows, self.slots)
            )
            if rows <= max_rows or bins == enough:
                yield bins, Shape(int(rows), int(slots))


@dataclasses.dataclass(frozen=True)
class Packer:
    """A shape costs a compilation, and an empty row costs as much as a full one."""

    shapes: tuple[Shape, ...]  # for one shard, smallest first
    length: int
    shards: int
    max_predictions: MaxPredictions
    group: int | None = None  # the most posts in a group, if the loss compares posts

    @classmethod
    def fitted(
        cls,
        batches: Iterable[Posts],
        *,
        length: int,
        shards: int,
        max_predictions: MaxPredictions,
        max_tokens: int,
        max_shapes: int,
        group: int | None = None,
    ) -> Self:
        """At most `max_shapes` shapes, up to `max_tokens`, that waste least on such batches."""
        surveyed = [_Bundles.of(posts, length, max_predictions, group) for posts in batches]
        needs = [
            next(bundles.layouts(max(1, max_tokens // length), shards))[1].rows
            for bundles in surveyed
        ]

        def slots(rows: int) -> int:
            """A bin is above the mean by at most the slots of its largest bundle."""
            sums = (
                (bundles.slots.sum(), bundles.rows.sum(), bundles.slots.max())
                for bundles in surveyed
            )
            return math.ceil(max(min(rows * sum_ / size + top, sum_) for sum_, size, top in sums))

        def cost(shapes: tuple[int, ...]) -> float:
            work = sum(min(rows for rows in shapes if rows >= need) for need in needs)
            return work * (1 + _WORTH_A_SHAPE * len(shapes))

        *lower, top = sorted(set(needs))
        choices = (itertools.combinations(lower, count) for count in range(max_shapes))
        best = min(((*choice, top) for choice in itertools.chain(*choices)), key=cost)
        return cls(
            tuple(Shape(rows, slots(rows)) for rows in best), length, shards, max_predictions, group
        )

    def or_single_row(self, batches: Sequence[Posts]) -> Self:
        """Batches of a few posts waste less in one long row. One that overflows it takes two."""
        slots = max(int(self.max_predictions(posts).sum()) for posts in batches)
        lengths = range(math.ceil(self.length / 32) * 32, _LONGEST_SINGLE_ROW + 1, 32)
        single = (
            dataclasses.replace(self, shapes=(Shape(1, slots),), length=length)
            for length in lengths
        )

        def work(packer: Self) -> float:
            tokens = sum(batch.tokens.size for posts in batches for batch in packer.pack(posts))
            return tokens * (1 + packer.length / _ATTENTION_DOUBLES_AT)

        fits_one = np.median([posts.lengths.sum() for posts in batches]) <= _LONGEST_SINGLE_ROW
        return min((self, *single), key=work) if fits_one else self

    @classmethod
    def general(
        cls, *, longest_post: int, shards: int, max_tokens: int, short_post: int = SHORT_POST
    ) -> Self:
        """Three shapes that serve posts not yet seen, from one to any number, with a slot each."""
        length = max(SHORTEST_ROW, 1 << (longest_post - 1).bit_length())  # so, few compilations
        sizes = sorted({max(1, max_tokens // length // part) for part in (1, 4, 16)})
        shapes = (Shape(rows, max(rows, SHORT_POST) * length // short_post) for rows in sizes)
        return cls(tuple(shapes), length, shards, one_slot)

    def pack(
        self, posts: Posts, first_place: int = 0, shards: Sequence[int] | None = None
    ) -> list[Batch]:
        """Micro-batches of one shape. Post `i` gets the place `first_place + i`.

        With `shards`, no token is read for the others, and their rows stay empty.
        """
        bundles = _Bundles.of(posts, self.length, self.max_predictions, self.group)
        bins, shape = self._choose(bundles)
        rounds, bin_of_bundle = np.divmod(bundles.ranks(), bins)
        placed = np.zeros((rounds.max() + 1, bins), int)
        placed[rounds, bin_of_bundle] = bundles.rows
        first_rows = (placed.cumsum(axis=0) - placed)[rounds, bin_of_bundle]
        post_bin = bin_of_bundle[bundles.of_post]
        starts = first_rows[bundles.of_post] * self.length + bundles.starts

        wanted = shards is None or np.isin(post_bin % self.shards, shards)
        post, position = ragged_range(posts.lengths * wanted)
        source = posts.starts[post] + position
        target = (post_bin * shape.rows * self.length + starts)[post] + position
        by_bin = np.argsort(post_bin, kind="stable")
        slot = np.argsort(by_bin) - np.searchsorted(post_bin[by_bin], post_bin)

        def spread(values: np.ndarray, fill: int, at: np.ndarray, *size: int) -> Any:
            dtype = np.float32 if values.dtype.kind == "f" else np.int32
            array = np.full((bins * math.prod(size), *values.shape[1:]), fill, dtype)
            array[at] = values
            return array.reshape(-1, self.shards, *size, *values.shape[1:])

        by_token = target, shape.rows, self.length
        by_post = post_bin * shape.slots + slot, shape.slots
        fields = {
            "tokens": spread(posts.tokens[source], 0, *by_token),
            "kinds": spread(posts.kinds[source], Kind.SPECIAL, *by_token),
            "cues": spread(posts.cues[source], 0, *by_token),
            "segments": spread(position >= posts.first_lengths[post], 0, *by_token),
            "positions": spread(position, 0, *by_token),
            "places": spread(first_place + post, PADDING, *by_token),
            "post_starts": spread(starts, 0, *by_post),
            "post_places": spread(first_place + np.arange(len(posts)), PADDING, *by_post),
            "post_labels": spread(posts.labels, 0, *by_post),
            "post_groups": spread(bundles.of_post, PADDING, *by_post),
        }
        for name in ("weights", "soft_targets"):
            if (values := getattr(posts, name)) is not None:
                fields[f"post_{name}"] = spread(values, 0, *by_post)
        if posts.states is not None:
            fields["states"] = spread(posts.states[source], 0, *by_token)
        return [
            Batch(
                **{name: it[number] for name, it in fields.items()}, layers_done=posts.layers_done
            )
            for number in range(bins // self.shards)
        ]

    def _choose(self, bundles: _Bundles) -> tuple[int, Shape]:
        """The fewest bins, then the smallest shape, that hold every row and every slot."""
        bins, needed = 0, Shape(0, 0)
        for bins, needed in bundles.layouts(self.shapes[-1].rows, self.shards):
            for shape in self.shapes:
                if needed.rows <= shape.rows and needed.slots <= shape.slots:
                    return bins, shape
        # A bundle larger than any foreseen. Rounding up lets the next such one share its shape.
        return bins, Shape(needed.rows, math.ceil(needed.slots / self.length) * self.length)


def row_length(longest_post: int) -> int:
    """Short rows keep attention cheap, and the steps between shapes small."""
    return max(SHORTEST_ROW, math.ceil(longest_post / 16) * 16)


def one_slot(posts: Posts) -> Int[np.ndarray, "posts"]:
    return np.ones(len(posts), np.int32)


def fill_rows(
    lengths: Int[np.ndarray, "posts"], row_length: int
) -> tuple[Int[np.ndarray, "posts"], Int[np.ndarray, "posts"]]:
    """Each post's row and offset. A row takes the longest post left, and what best fills it up."""
    if lengths.max() > row_length:
        raise ValueError(f"a post of {lengths.max()} tokens is longer than a row of {row_length}")
    waiting: dict[int, list[int]] = {length: [] for length in np.unique(lengths)[::-1].tolist()}
    for post, length in enumerate(lengths.tolist()):
        waiting[length].append(post)
    rows, offsets = [0] * len(lengths), [0] * len(lengths)
    row = 0
    while waiting:
        counts = {length: len(posts) for length, posts in waiting.items()}
        longest = next(iter(counts))
        others = counts | {longest: counts[longest] - 1}
        pattern = [longest, *_fullest_subset(others, row_length - longest)]
        for _ in range(min(counts[length] // pattern.count(length) for length in pattern)):
            offset = 0
            for length in pattern:
                post = waiting[length].pop()
                rows[post], offsets[post] = row, offset
                offset += length
            row += 1
        waiting = {length: posts for length, posts in waiting.items() if posts}
    return np.array(rows), np.array(offsets)


def _fullest_subset(counts: dict[int, int], room: int) -> list[int]:
    """The lengths with the largest sum within `room`. Short ones are spared, to plug later rows."""
    sums = 1  # bit n is set if some of the lengths tried so far add up to n
    tried = []
    for length, count in counts.items():
        for _ in range(min(count, room // length)):
            tried.append((length, sums))
            sums |= (sums << length) & ((2 << room) - 1)
        if sums >> room:
            break
    left, chosen = sums.bit_length() - 1, []
    for length, sums_without in reversed(tried):
        if not sums_without >> left & 1:
            chosen.append(length)
            left -= length
    return chosen

"""Whether a model answers the sample as it answers the other posts, which PPI++ rests on."""

import itertools
import math

import numpy as np
import scipy.special
import scipy.stats
from jaxtyping import Bool, Float

from ...errors import InputError
from .random_sample import RandomSample

_BY_CHANCE = 1e-4  # how seldom a sound sample may fail each check


def why_unusable(learned: Bool[np.ndarray, "posts"], sample: RandomSample, model: str) -> str:
    """Nothing if the sample meets training posts as often as the posts hold them, as it should."""
    met, size = int(learned[sample.positions].sum()), len(sample.votes)
    rates = np.bincount(sample.strata, learned) / np.bincount(sample.strata)
    expected = rates[sample.strata[sample.positions]].mean() * len(learned)
    overlap = scipy.stats.hypergeom(len(learned), math.ceil(expected - 1e-6), size)
    if overlap.cdf(met) < _BY_CHANCE:
        return f"{model} learned from many of the other posts, and was kept from the sample's"
    if overlap.sf(met - 1) >= _BY_CHANCE:
        return ""
    if 2 * met < size and all(stream and stream.is_shared for stream in sample.streams):
        return f"{model} learned from {met:,} of the sample's posts, more than chance explains"
    seeds = {stream.seed for stream in sample.streams if stream}
    unused = next(seed for seed in itertools.count(1) if seed not in seeds)
    raise InputError(
        f"{model} has learned from {met:,} of the {size:,} posts in {sample.name}, or from near "
        "copies, so they would hide its errors; use a model that has not, or label a new sample "
        f"from `pragmax sample --random --seed {unused}`"
    )


def require_typical(
    on_sample: Float[np.ndarray, "measures"],
    on_posts: Float[np.ndarray, "measures"],
    size: float,
    sample: RandomSample,
    model: str,
) -> None:
    """Of the means of measures from 0 to 1. It catches what no record shows.

    Hoeffding's bound holds for any such measure, however rare its class.
    """
    first, second = (np.stack([means, 1 - means]).clip(1e-9) for means in (on_sample, on_posts))
    surprise = size * scipy.special.rel_entr(first, second).sum(axis=0).max()
    if surprise > np.log(2 * len(on_posts) / _BY_CHANCE):
        raise InputError(
            f"the answers from {model} are too different on the posts in {sample.name} from those "
            "on the others, so the sample is not random, or its labels have reached those answers; "
            "give answers that were made without it, or a new sample from `pragmax sample --random`"
        )

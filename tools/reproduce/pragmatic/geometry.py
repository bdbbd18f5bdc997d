"""How a model lays posts out: their uniformity and tolerance, and a map of them by t-SNE."""

import numpy as np
from jaxtyping import Float, Int
from sklearn.manifold import TSNE

States = Float[np.ndarray, "posts hidden"]
MAX_POSTS = 5000  # every pair is compared


def uniformity(states: States) -> float:
    """`-log mean exp(-2 |a - b|²)` over pairs of unit vectors: 0 if all are one, and at most 4."""
    cosines, pairs = _cosines(states)
    return float(-np.log(np.mean(np.exp(4 * (cosines[pairs] - 1)))))


def tolerance(states: States, labels: Int[np.ndarray, "posts"]) -> float | None:
    """The mean cosine of two posts with one label, if there are such."""
    cosines, pairs = _cosines(states)
    alike = cosines[pairs & (labels[:, None] == labels)]
    return float(alike.mean()) if alike.size else None


def flat_map(states: States, seed: int) -> Float[np.ndarray, "posts 2"]:
    perplexity = min(30, (len(states) - 1) / 3)
    return TSNE(perplexity=perplexity, random_state=seed).fit_transform(_units(states))


def _units(states: States) -> States:
    return states / np.linalg.norm(states.astype(np.float64), axis=-1, keepdims=True)


def _cosines(states: States) -> tuple[np.ndarray, np.ndarray]:
    """And which of them are of two different posts, each pair once."""
    units = _units(states)
    return units @ units.T, np.tri(len(units), k=-1, dtype=bool)

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pragmax.flax_models.dropout import Dropout

DROPOUT = Dropout(jax.random.bits(jax.random.key(0), (8, 64)))


def test_drops_at_its_rate_and_keeps_the_mean():
    dropped = np.asarray(DROPOUT.features(jnp.ones((8, 64, 768)), 0.1))
    assert np.unique(dropped) == pytest.approx([0, 1 / 0.9])
    assert (dropped == 0).mean() == pytest.approx(0.1, abs=0.002)


def test_sites_tokens_and_features_are_independent():
    first, second = DROPOUT.split(2)
    sites = [DROPOUT, first, second, *first.split(2), *second.split(2)]
    masks = np.array([site.features(jnp.ones((8, 64, 768)), 0.5) for site in sites])
    shifted = [np.roll(masks[0], 1, axis) for axis in range(3)]
    correlations = np.corrcoef(np.concatenate([masks, shifted]).reshape(10, -1))
    assert np.abs(correlations - np.eye(10)).max() < 0.007


def test_attention_drops_each_weight_of_each_head_by_itself():
    positions = jnp.tile(jnp.arange(64), (8, 1))
    dropped = np.asarray(DROPOUT.attention(jnp.ones((8, 4, 64, 64)), 0.25, positions)) == 0
    assert dropped.mean() == pytest.approx(0.25, abs=0.005)
    for axis in range(4):
        assert (dropped & np.roll(dropped, 1, axis)).mean() == pytest.approx(0.25**2, abs=0.003)

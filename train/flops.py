"""The arithmetic that a post needs, by which speed is judged and runs are planned."""

import numpy as np
from jaxtyping import Int

from ..flax_models.config import EncoderConfig
from ..input_pipeline.masking import PAPERS_RATES, budget

TRAINING_PASSES = 3  # one forward, and a backward pass costs two
FLOPS_PER_MINUTE = 60 * 100e9  # of two ordinary cores. A clock would give each run other steps.


def training_passes(config: EncoderConfig, tuned_layers: int | None) -> float:
    """The backward pass ends at the lowest layer that learns."""
    layers = config.num_hidden_layers
    return 1 + (TRAINING_PASSES - 1) * min(tuned_layers or layers, layers) / layers


def flops_per_post(
    config: EncoderConfig,
    lengths: Int[np.ndarray, "posts"],
    labels: int,
    mask_rate: float = PAPERS_RATES.selected,
) -> float:
    """In the matrix products of a forward pass: none on padding, or for outputs that nothing reads.

    With no `labels`, the outputs are masked tokens.
    """
    tokens = lengths.astype(np.int64)
    read, outputs = (1, labels) if labels else (budget(tokens - 2, mask_rate), config.vocab_size)
    hidden, layers = config.hidden_size, config.num_hidden_layers
    attending = 3 * hidden**2 + 2 * hidden * tokens
    afterwards = hidden**2 + config.FEED_FORWARD_MATRICES * hidden * config.intermediate_size
    at_tokens = layers * attending + (layers - 1) * afterwards
    at_slots = afterwards + hidden * (hidden + outputs)
    return 2 * float(np.mean(tokens * at_tokens + read * at_slots))

"""Turns a batch into an encoder's inputs."""

from jaxtyping import Array, Int

from ..flax_models.inputs import PackedInputs
from ..input_pipeline.batch import Batch


def packed_inputs(batch: Batch, tokens: Int[Array, "rows length"]) -> PackedInputs:
    return PackedInputs(
        *(tokens, batch.segments, batch.positions, batch.places),
        states=batch.states,
        layers_done=batch.layers_done,
    )

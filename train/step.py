"""The jitted step: gradients summed over micro-batches and devices, then one update."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..errors import InputError, concerning, unknown_name
from ..flax_models.dropout import Dropout
from ..flax_models.model import EncoderModel
from ..input_pipeline.batch import PADDING, Batch
from .hardware.sharding import Sharding
from .objectives.objective import LossInputs, Objective, Sums
from .optimizer import LossScale

_OVERFLOW = "overflow"  # beside the counts of the loss's terms

Params = Any  # nested dicts of arrays, under "encoder" and "head"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    params: Params
    optimizer: optax.OptState
    loss_scale: LossScale


class StepMetrics(NamedTuple):
    loss: Float[Array, ""]
    gradient_norm: Float[Array, ""]
    overflow: Int[Array, ""]  # targets for which there was no slot


class TrainStep:
    """Compiles once for each shape of micro-batch, and never waits for the device in training."""

    def __init__(
        self,
        model: EncoderModel,
        objective: Objective,
        optimizer: optax.GradientTransformation,
        sharding: Sharding,
        trainable: Callable[[Params], Params] = lambda params: params,
    ) -> None:
        """Only the shapes of the model's arrays are read."""
        self._graph, self._trainable = nnx.graphdef(model), trainable
        self._objective, self._optimizer, self._sharding = objective, optimizer, sharding
        self.scales_loss = model.dtype == jnp.float16
        self.place = sharding.devices.place
        self._loss_weights = np.array(objective.loss_weights, np.float32)
        self._spare_gradients: list[Params] = []
        shapes = jax.eval_shape(self._new_state, nnx.to_pure_dict(nnx.state(model)))
        self._layout = layout = sharding.of(shapes)
        self.abstract_state: State = jax.tree.map(_placed, shapes, layout)

        whole, options = sharding.devices.replicated, sharding.devices.compiler_options
        self._counts = jax.jit(self._counts_in, out_shardings=whole)
        self._gradient = jax.jit(
            self._gradient_of,
            out_shardings=(whole, trainable(layout.params)),
            donate_argnames="recycled",
            keep_unused=True,
            compiler_options=options,
        )
        self._update = jax.jit(
            self._updated, out_shardings=(layout, whole), donate_argnames="state"
        )
        self._metric_sums = jax.jit(
            self._metric_sums_of, out_shardings=whole, compiler_options=options
        )
        self._zeros = jax.jit(optax.tree.zeros_like, out_shardings=trainable(layout.params))

    def initial_state(self, model: EncoderModel) -> State:
        """Takes over the model's arrays."""
        params = self.place(nnx.to_pure_dict(nnx.state(model)), self._layout.params)
        return jax.jit(self._new_state, out_shardings=self._layout, donate_argnums=0)(params)

    def model(self, state: State) -> EncoderModel:
        """With its weights whole on every device."""
        whole = jax.device_put(state.params, self._sharding.devices.replicated)
        return nnx.merge(self._graph, whole)

    def compile_gradient(self, batch: Batch) -> jax.stages.Compiled:
        """For devices that need not be at hand."""
        state, devices = self.abstract_state, self._sharding.devices
        batch = jax.tree.map(lambda array: _placed(array, devices.by_shard), batch)
        key = _placed(jax.eval_shape(jax.random.key, 0), devices.replicated)
        counts = self._counts.eval_shape(batch, key)
        recycled = self._trainable(state.params)
        lowered = self._gradient.lower(
            state.params, state.loss_scale, batch, key, counts, self._loss_weights, recycled
        )
        return lowered.compile()

    def compile_update(self) -> jax.stages.Compiled:
        state = self.abstract_state
        return self._update.lower(state, self._trainable(state.params)).compile()

    def step(
        self, state: State, batches: Sequence[Batch], key: PRNGKeyArray
    ) -> tuple[State, StepMetrics]:
        counts = self._count(batches, key)
        loss, gradient = self.gradient(state, batches, key, counts)
        state, norm = self._update(state, gradient)
        self._spare_gradients.append(gradient)
        return state, StepMetrics(loss, norm, counts[_OVERFLOW])

    def gradient(
        self, state: State, batches: Sequence[Batch], key: PRNGKeyArray, counts: Sums | None = None
    ) -> tuple[Float[Array, ""], Params]:
        """The loss and gradient of one large batch. In float16, the gradient is still scaled."""
        counts = counts or self._count(batches, key)
        spare, total = self._spare_gradients, None
        for batch in batches:
            # Writing over an old gradient saves allocating a model's worth of memory each time.
            recycled = spare.pop() if spare else self._zeros(self._trainable(state.params))
            part = self._gradient(
                state.params, state.loss_scale, batch, key, counts, self._loss_weights, recycled
            )
            if total is None:
                total = part
            else:
                total = _add(total, part)
                spare.append(part[1])
        assert total is not None
        return total

    def evaluate(
        self, model: EncoderModel, batches: Iterable[Batch], key: PRNGKeyArray
    ) -> dict[str, float]:
        params = self._sharding.devices.params_of(model)
        # Waiting for each keeps the device from running far ahead of a signal.
        parts = (jax.block_until_ready(self._metric_sums(params, batch, key)) for batch in batches)
        loss_sums, counts, metric_sums = jax.tree.map(np.asarray, functools.reduce(_add, parts))
        self.refuse_overflow(counts[_OVERFLOW])
        if not any(counts.values()):
            with concerning("masking_rule"):
                raise InputError(
                    "no dev post had anything to predict; check that the masking rule selects "
                    "tokens, and that the key cues names any cues that it reads"
                )
        scores = {"loss": float(_loss(loss_sums, counts)), **self._objective.scores(metric_sums)}
        if self._objective.monitor not in scores:
            with concerning("monitor"):
                raise unknown_name("score to monitor", self._objective.monitor, scores)
        return scores

    def refuse_overflow(self, targets: Int[Array | np.ndarray, ""]) -> None:
        if targets:
            raise InputError(
                f"{type(self._objective).__name__} chose {int(targets):,} more targets than it has "
                "slots for; raise the bound in the masking rule's `most_selected`, or in the "
                "objective's `max_predictions`"
            )

    def _count(self, batches: Sequence[Batch], key: PRNGKeyArray) -> Sums:
        return functools.reduce(_add, (self._counts(batch, key) for batch in batches))

    def _new_state(self, params: Params) -> State:
        return State(params, self._optimizer.init(self._trainable(params)), LossScale.initial())

    def _draw(self, shard: Batch, key: PRNGKeyArray) -> tuple[LossInputs, Dropout]:
        mask_key, dropout_key = jax.random.split(key)
        inputs = self._objective.prepare(shard, mask_key)
        return inputs, Dropout(shard.random_bits(dropout_key, 1)[0])

    def _counts_in(self, batch: Batch, key: PRNGKeyArray) -> Sums:
        mask_key, _ = jax.random.split(key)
        return _sum_over_shards(lambda shard: self._shard_counts(shard, mask_key), batch)

    def _shard_counts(self, shard: Batch, key: PRNGKeyArray) -> Sums:
        """Asks once more with a slot for every token, to find what the real slots left out."""
        inputs, roomy = (
            self._objective.prepare(batch, key) for batch in (shard, _with_spare_slots(shard))
        )
        overflow = roomy.loss_mask.sum() - inputs.loss_mask.sum()
        return {**self._objective.counts(inputs), _OVERFLOW: overflow}

    def _gradient_of(
        self,
        params: Params,
        scale: LossScale,
        batch: Batch,
        key: PRNGKeyArray,
        counts: Sums,
        loss_weights: Float[Array, "labels"],
        recycled: Params,
    ) -> tuple[Float[Array, ""], Params]:
        objective = self._objective.with_loss_weights(list(loss_weights))

        def scaled_loss(tuned: Params) -> tuple[Array, Array]:
            model = nnx.merge(self._graph, self._sharding.gathered(_overlaid(params, tuned)))

            def loss_sums(shard: Batch) -> Sums:
                inputs, dropout = self._draw(shard, key)
                logits = self._sharding.logits(model(inputs.packed, inputs.gather_indices, dropout))
                return _loss_sums(objective, logits, inputs)

            loss = _loss(_sum_over_shards(loss_sums, batch), counts)
            return loss * self._factor(scale), loss

        gradient, loss = jax.grad(scaled_loss, has_aux=True)(self._trainable(params))
        return loss, gradient

    def _updated(self, state: State, gradient: Params) -> tuple[State, Float[Array, ""]]:
        gradient = optax.tree.scale(1 / self._factor(state.loss_scale), gradient)
        norm = optax.tree.norm(gradient)
        tuned = self._trainable(state.params)
        updates, optimizer = self._optimizer.update(gradient, state.optimizer, tuned)
        params = _overlaid(state.params, optax.apply_updates(tuned, updates))
        if not self.scales_loss:
            return State(params, optimizer, state.loss_scale), norm
        finite = jnp.isfinite(norm)
        kept: Any = optax.tree.where(finite, (params, optimizer), (state.params, state.optimizer))
        return State(kept[0], kept[1], state.loss_scale.after(finite)), norm

    def _metric_sums_of(self, params: Params, batch: Batch, key: PRNGKeyArray) -> tuple[Sums, ...]:
        objective = self._objective

        def metric_sums(shard: Batch) -> tuple[Sums, ...]:
            inputs = objective.prepare(shard, key)
            logits = nnx.merge(self._graph, params)(inputs.packed, inputs.gather_indices, Dropout())
            losses = _loss_sums(objective, logits, inputs)
            return losses, self._shard_counts(shard, key), objective.metric_sums(logits, inputs)

        return _sum_over_shards(metric_sums, batch)

    def _factor(self, scale: LossScale) -> Array | float:
        return scale.factor if self.scales_loss else 1.0


def _loss_sums(objective: Objective, logits: Any, inputs: LossInputs) -> Sums:
    """Checked, since the objective may be a user's."""
    sums, terms = objective.loss_sums(logits, inputs), objective.counts(inputs)
    is_sound = isinstance(sums, dict) and sums and sums.keys() <= terms.keys()
    if not is_sound or any(map(jnp.ndim, sums.values())):
        with concerning("loss_sums"):
            raise InputError(
                f"{type(objective).__name__}.loss_sums must return a dict of totals, "
                f"under the names that `counts` gives ({', '.join(terms)}); for another term, "
                "override `counts` too"
            )
    return sums


@functools.partial(jax.jit, donate_argnums=0)
def _add(total: Any, more: Any) -> Any:
    return jax.tree.map(jnp.add, total, more)


def _overlaid(params: Params, part: Params) -> Params:
    if not isinstance(params, dict):
        return part
    return params | {name: _overlaid(params[name], inner) for name, inner in part.items()}


def _with_spare_slots(shard: Batch) -> Batch:
    def longer(values: Array, fill: int) -> Array:
        spare = jnp.full((shard.tokens.size, *values.shape[1:]), fill, values.dtype)
        return jnp.concatenate([values, spare])

    return dataclasses.replace(
        shard,
        post_starts=longer(shard.post_starts, 0),
        post_places=longer(shard.post_places, PADDING),
        post_labels=longer(shard.post_labels, 0),
        post_groups=longer(shard.post_groups, PADDING),
        post_weights=jax.tree.map(lambda values: longer(values, 0), shard.post_weights),
        post_soft_targets=jax.tree.map(lambda values: longer(values, 0), shard.post_soft_targets),
    )


def _placed(array: Any, sharding: jax.sharding.Sharding) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding)


def _sum_over_shards(function: Callable[[Batch], Any], batch: Batch) -> Any:
    if len(batch.tokens) == 1:  # under `vmap`, XLA on a CPU copies activations to transpose them
        return function(jax.tree.map(lambda shards: shards[0], batch))
    return jax.tree.map(lambda values: values.sum(axis=0), jax.vmap(function)(batch))


def _loss(sums: Sums, counts: Sums) -> Float[Array, ""]:
    """A term with nothing to count adds nothing."""
    return jnp.sum(jnp.stack([sums[term] / jnp.maximum(counts[term], 1) for term in sums]))

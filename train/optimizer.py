"""AdamW as the paper sets it, and the dynamic loss scale that float16 needs."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from .config import TrainConfig

_FIRST_SCALE, _LARGEST_SCALE = 2.0**15, 2.0**24
_GROWTH_INTERVAL = 2000


def schedule(train_config: TrainConfig, steps: int) -> optax.Schedule:
    """Linear warm-up and, with `decay`, a linear fall: ULMFiT's slanted triangle."""
    peak, warmup = train_config.learning_rate, int(train_config.warmup * steps)
    lowest = train_config.lowest_rate * peak
    rise = optax.linear_schedule(lowest, peak, warmup)
    fall = optax.linear_schedule(peak, lowest if train_config.decay else peak, steps - warmup)
    return optax.join_schedules([rise, fall], [warmup])


def adamw(train_config: TrainConfig, steps: int) -> optax.GradientTransformation:
    def clipped(gradient: Any, _: Any) -> Any:
        # `optax.clip_by_global_norm` divides each array, which XLA does in a pass of its own.
        factor = jnp.minimum(1, train_config.clip_norm / optax.tree.norm(gradient))
        return optax.tree.scale(factor, gradient)

    def decayed(params: Any) -> Any:
        return jax.tree.map(lambda param: param.ndim > 1, params)  # not biases and norms

    by_layer = (
        train_config.layer_rate_ratio > 1
        or train_config.gradual_unfreezing
        or train_config.head_learning_rate
    )
    return optax.chain(
        optax.stateless(clipped),
        optax.adamw(
            schedule(train_config, steps),
            eps=train_config.adam_epsilon,
            weight_decay=train_config.weight_decay,
            mask=decayed,
        ),
        *([_by_layer(train_config, steps)] if by_layer else []),
    )


def trainable(train_config: TrainConfig, params: Any) -> Any:
    """The weights that learn. The others get no gradient, which spares their backward pass."""
    encoder = params["encoder"]
    if count := train_config.tuned_layers:
        encoder = {"layers": {n: encoder["layers"][n] for n in sorted(encoder["layers"])[-count:]}}
    frozen_head = train_config.head_learning_rate == 0
    return {"encoder": encoder} if frozen_head else params | {"encoder": encoder}


def _by_layer(train_config: TrainConfig, steps: int) -> optax.GradientTransformation:
    """Each layer learns slower than the one above it, and may thaw an epoch later."""
    thaw = steps // train_config.epochs if train_config.gradual_unfreezing else 0
    head_rate, rate = train_config.head_learning_rate, train_config.learning_rate
    head_factor = head_rate / rate if head_rate and rate else 1.0

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        layers = 1 + max(updates["encoder"].get("layers", ()), default=-1)

        def scaled(path: Any, change: Array) -> Array:
            match [part.key for part in path]:
                case "head", *_:
                    return change * head_factor
                case "encoder", "layers", number, *_:
                    depth = layers - number
                case _:
                    depth = layers + 1
            return change * (state.count >= depth * thaw) / train_config.layer_rate_ratio**depth

        return jax.tree.map_with_path(scaled, updates), state._replace(count=state.count + 1)

    return optax.GradientTransformation(optax.scale_by_schedule(jnp.ones_like).init, update)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LossScale:
    """Lifts small gradients into float16's range. An overflow halves it; a calm run doubles it."""

    factor: Float[Array, ""]
    calm_steps: Int[Array, ""]
    skipped_steps: Int[Array, ""]

    @classmethod
    def initial(cls) -> Self:
        return cls(jnp.float32(_FIRST_SCALE), jnp.int32(0), jnp.int32(0))

    def after(self, finite: Bool[Array, ""]) -> Self:
        calm_steps = jnp.where(finite, self.calm_steps + 1, 0)
        change = jnp.select([~finite, calm_steps == _GROWTH_INTERVAL], [0.5, 2.0], 1.0)
        factor = jnp.clip(self.factor * change, 1.0, _LARGEST_SCALE)
        return type(self)(factor, calm_steps % _GROWTH_INTERVAL, self.skipped_steps + ~finite)

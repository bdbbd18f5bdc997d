"""AdamW as the paper sets it, and the dynamic loss scale that float16 needs."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from .recipe import Recipe

_FIRST_SCALE, _LARGEST_SCALE = 2.0**15, 2.0**24
_GROWTH_INTERVAL = 2000


def schedule(recipe: Recipe, steps: int) -> optax.Schedule:
    """Linear warm-up and, with `decay`, a linear fall: ULMFiT's slanted triangle."""
    peak, warmup = recipe.learning_rate, int(recipe.warmup * steps)
    lowest = recipe.lowest_rate * peak
    rise = optax.linear_schedule(lowest, peak, warmup)
    fall = optax.linear_schedule(peak, lowest if recipe.decay else peak, steps - warmup)
    return optax.join_schedules([rise, fall], [warmup])


def adamw(recipe: Recipe, steps: int) -> optax.GradientTransformation:
    def clipped(gradient: Any, _: Any) -> Any:
        # `optax.clip_by_global_norm` divides each array, which XLA does in a pass of its own.
        factor = jnp.minimum(1, recipe.clip_norm / optax.tree.norm(gradient))
        return optax.tree.scale(factor, gradient)

    def decayed(params: Any) -> Any:
        return jax.tree.map(lambda param: param.ndim > 1, params)  # not biases and norms

    by_layer = recipe.layer_rate_ratio > 1 or recipe.gradual_unfreezing
    return optax.chain(
        optax.stateless(clipped),
        optax.adamw(
            schedule(recipe, steps),
            eps=recipe.adam_epsilon,
            weight_decay=recipe.weight_decay,
            mask=decayed,
        ),
        *([_by_layer(recipe, steps)] if by_layer else []),
    )


def _by_layer(recipe: Recipe, steps: int) -> optax.GradientTransformation:
    """Each layer learns slower than the one above it, and may thaw an epoch later."""
    thaw = steps // recipe.epochs if recipe.gradual_unfreezing else 0

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        layers = len(updates["encoder"].get("layers", ()))

        def scaled(path: Any, change: Array) -> Array:
            match [part.key for part in path]:
                case "head", *_:
                    depth = 0
                case "encoder", "layers", number, *_:
                    depth = layers - number
                case _:
                    depth = layers + 1
            return change * (state.count >= depth * thaw) / recipe.layer_rate_ratio**depth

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

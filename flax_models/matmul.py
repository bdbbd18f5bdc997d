"""The product of tokens and a weight matrix, where nearly all of a step's time goes."""

import functools

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float

_summed_in_float32 = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)


def matmul(
    x: Float[Array, "tokens inputs"], weight: Float[Array, "outputs inputs"]
) -> Float[Array, "tokens outputs"]:
    """In the precision of `x`."""
    if x.dtype != jnp.bfloat16:
        return _plain(x, weight)
    return jax.lax.platform_dependent(x, weight, cpu=_bfloat16_on_cpu, default=_plain)


def _plain(x: Array, weight: Array) -> Array:
    return jnp.inner(x, weight.astype(x.dtype))


@jax.custom_vjp
def _bfloat16_on_cpu(x: Array, weight: Array) -> Array:
    """XLA uses a CPU's bfloat16 instructions only for a float32 result, from an upright left side.

    JAX's own gradient meets neither condition, and would run at the speed of float32.
    """
    return _forward(x, weight)[0]


def _forward(x: Array, weight: Array) -> tuple[Array, tuple[Array, Array]]:
    weight = weight.astype(x.dtype)
    return _summed_in_float32("ti,oi->to", x, weight).astype(x.dtype), (x, weight)


def _backward(kept: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, weight = kept
    by_output = with_layout_constraint(gradient.T, Layout(major_to_minor=(0, 1)))
    to_x = _summed_in_float32("to,oi->ti", gradient, weight).astype(x.dtype)
    return to_x, _summed_in_float32("ot,ti->oi", by_output, x)


_bfloat16_on_cpu.defvjp(_forward, _backward)

import re

import jax
import jax.numpy as jnp
import numpy as np
import torch

from pragmax.flax_models.matmul import matmul

# Small whole numbers, whose products and sums bfloat16 holds exactly.
X, WEIGHT, GRADIENT = (
    np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)
    for shape in ((5, 7), (3, 7), (5, 3))
)


@jax.jit
def there_and_back(x, weight):
    y, back = jax.vjp(matmul, x.astype(jnp.bfloat16), weight)
    return y, *back(jnp.asarray(GRADIENT, y.dtype))


def test_bfloat16_gives_pytorchs_product_and_gradients():
    x, weight = (torch.tensor(it, requires_grad=True) for it in (X, WEIGHT))
    y = torch.nn.functional.linear(x, weight)
    y.backward(torch.tensor(GRADIENT))
    for ours, theirs in zip(there_and_back(X, WEIGHT), (y, x.grad, weight.grad), strict=True):
        np.testing.assert_array_equal(np.asarray(ours, np.float32), theirs.detach())


def test_only_a_cpu_is_asked_for_float32_results():
    def results(platform):
        text = there_and_back.trace(X, WEIGHT).lower(lowering_platforms=(platform,)).as_text()
        return re.findall(r"dot_general.*xbf16>\) -> tensor<\d+x\d+x(\w+)>", text)

    assert results("cpu") == ["f32"] * 3
    assert results("tpu") == results("cuda") == ["bf16"] * 3

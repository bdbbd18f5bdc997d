"""What depends on the hardware: the mesh, the precision, and how much a device takes at once."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import nnx
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from ..input_pipeline.files.places import cache_folder

PRECISIONS = ("auto", "float32", "bfloat16", "float16")


@dataclasses.dataclass(frozen=True)
class Devices:
    """Data parallel: every device holds the weights, and a share of each micro-batch."""

    mesh: Mesh

    @classmethod
    def of(cls, devices: Sequence[Any] | None = None) -> Self:
        """By default every device, or JAX's default device if the user has named one."""
        named = jax.config.values["jax_default_device"]
        devices = devices or ([named] if isinstance(named, jax.Device) else jax.devices(named))
        return cls(jax.make_mesh((len(devices),), ("data",), (AxisType.Auto,), devices=devices))

    @property
    def count(self) -> int:
        return self.mesh.size

    @property
    def kind(self) -> str:
        return self.mesh.devices.flat[0].device_kind

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def by_share(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec("data"))

    @property
    def micro_batch_tokens(self) -> int:
        """What one device takes at once, unless told otherwise; sized for a base model in 16 GB."""
        return 2048 if self.mesh.devices.flat[0].platform == "cpu" else 8192

    def params_of(self, model: nnx.Module) -> Any:
        """A model's weights on the devices, as nested dicts of arrays."""
        return jax.device_put(nnx.to_pure_dict(nnx.state(model)), self.replicated)

    def dtype(self, precision: str) -> jnp.dtype:
        chosen = best_precision(self.mesh.devices.flat[0]) if precision == "auto" else precision
        return jnp.dtype(chosen)


def best_precision(device: Any) -> str:
    if device.platform == "cpu":
        return "float32"
    # NVIDIA's cards have bfloat16 from capability 8 on; a V100 is 7.0. AMD's have names instead.
    generation = str(getattr(device, "compute_capability", "")).partition(".")[0]
    return "float16" if generation.isdigit() and int(generation) < 8 else "bfloat16"


def keep_compilations() -> None:
    """Switches on JAX's cache of compiled programs, unless the user has placed it already."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)

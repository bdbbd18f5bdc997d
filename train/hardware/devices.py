"""What depends on the hardware: the mesh, the precision, and how much a device takes at once."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.experimental import mesh_utils
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from ...errors import InputError
from ...input_pipeline.storage.paths import cache_folder

_BYTES_PER_TOKEN, _MAX_TOKENS = 2**21, 32_768  # with room to spare; larger gains nothing
BFLOAT16_UNITS, INT8_UNITS = {"avx512_bf16"}, {"avx512_vnni", "avx_vnni"}  # of a processor


@dataclasses.dataclass(frozen=True)
class Devices:
    """The devices of all hosts, in a line. Each takes a shard of every micro-batch."""

    mesh: Mesh

    @classmethod
    def of(cls, devices: Sequence[Any] | None = None) -> Self:
        """By default every device, or JAX's default device if the user has named one."""
        named = jax.config.values["jax_default_device"]
        devices = devices or ([named] if isinstance(named, jax.Device) else jax.devices(named))
        # Not `jax.make_mesh`, which refuses the GPUs of several machines.
        line = mesh_utils.create_device_mesh((len(devices),), devices)
        return cls(Mesh(line, ("data",), axis_types=(AxisType.Auto,)))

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
    def by_shard(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec("data"))

    @property
    def micro_batch_tokens(self) -> int:
        """What one device takes at once, unless told otherwise; sized for a base model."""
        device = self.mesh.local_devices[0]
        if device.platform == "cpu":
            return 2048
        return tokens_for((device.memory_stats() or {}).get("bytes_limit", 2**34))

    @property
    def steps_per_compilation(self) -> int:
        """How many steps with less padding win back the time of compiling for one more shape."""
        return 100 if self.mesh.devices.flat[0].platform == "cpu" else 20_000

    @property
    def compiler_options(self) -> dict[str, Any] | None:
        """On an H100, Triton's products take longer to compile than cuBLAS's, and run no faster."""
        is_gpu = self.mesh.devices.flat[0].platform == "gpu"
        return {"xla_gpu_enable_triton_gemm": False} if is_gpu else None

    @property
    def local_shards(self) -> list[int]:
        """The shards of a micro-batch that go to this host."""
        return [
            n for n, d in enumerate(self.mesh.devices) if d.process_index == jax.process_index()
        ]

    def send(self, batches: Any) -> Any:
        """Arrays with a leading axis of shards, of which only this host's are read."""
        return self.place(batches, self.by_shard)

    def place(self, arrays: Any, layout: Any) -> Any:
        """On several hosts, `device_put` would gather every host's copy, to compare them."""
        if self.replicated.is_fully_addressable:
            return jax.device_put(arrays, layout)

        def placed(array: Any, sharding: NamedSharding) -> jax.Array:
            if not getattr(array, "is_fully_addressable", True):
                return jax.device_put(array, sharding)
            return jax.make_array_from_callback(
                array.shape, sharding, np.asarray(array).__getitem__
            )

        return jax.tree.map(placed, arrays, jax.tree.broadcast(layout, arrays))

    @contextlib.contextmanager
    def explaining_full_memory(self) -> Iterator[None]:
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                f"the {self.kind} is out of memory; choose a smaller model or length or, in a "
                f"config, set micro_batch_tokens under {self.micro_batch_tokens} or recompute=true"
            ) from error

    def params_of(self, model: nnx.Module) -> Any:
        """A model's weights, whole on every device, as nested dicts of arrays."""
        return self.place(nnx.to_pure_dict(nnx.state(model)), self.replicated)

    def dtype(self, precision: str) -> jnp.dtype:
        chosen = best_precision(self.mesh.devices.flat[0]) if precision == "auto" else precision
        return jnp.dtype(chosen)


def tokens_for(memory: float) -> int:
    return min(2 ** round(math.log2(memory / _BYTES_PER_TOKEN)), _MAX_TOKENS)


def best_precision(device: Any) -> str:
    if device.platform == "cpu":
        return "float32"
    # NVIDIA's cards have bfloat16 from capability 8 on; a V100 is 7.0. AMD's have names instead.
    generation = str(getattr(device, "compute_capability", "")).partition(".")[0]
    return "float16" if generation.isdigit() and int(generation) < 8 else "bfloat16"


def cpu_has_bfloat16() -> bool:
    """Whether JAX runs on a processor that multiplies in bfloat16, at about twice the speed."""
    return jax.default_backend() == "cpu" and bool(cpu_features() & BFLOAT16_UNITS)


def cpu_features() -> set[str]:
    """Only Linux lists them."""
    described = Path("/proc/cpuinfo")
    return set(described.read_text(encoding="utf-8").split()) if described.exists() else set()


def is_out_of_memory(error: Exception) -> bool:
    return str(error).startswith("RESOURCE_EXHAUSTED")


@contextlib.contextmanager
def keeping_compilations() -> Iterator[None]:
    """Switches on JAX's cache of compiled programs, unless the user has placed it already.

    Not among several hosts: only the first would write it, and on GPUs the others then hang.
    """
    if jax.config.values["jax_compilation_cache_dir"] or jax.process_count() > 1:
        yield
        return
    caching = {
        "jax_compilation_cache_dir": str(cache_folder("compiled")),
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }
    usual = {name: jax.config.values[name] for name in caching}
    try:
        _configure(caching)
        yield
    finally:
        _configure(usual)


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()

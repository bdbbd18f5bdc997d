"""The deterministic mode, in which a GPU gives the same bits every time. Others always do."""

import os

DETERMINISTIC_FLAG = "--xla_gpu_deterministic_ops=true"


def make_deterministic() -> None:
    """For the whole process. Call it before JAX first uses a device."""
    if not is_deterministic():
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {DETERMINISTIC_FLAG}".strip()


def is_deterministic() -> bool:
    return DETERMINISTIC_FLAG in os.environ.get("XLA_FLAGS", "")

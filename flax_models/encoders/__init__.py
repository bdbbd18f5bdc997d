"""The families of encoders. A new one is a file here, and a name in `_MODULES`."""

from collections.abc import Mapping
from typing import Any

from ...errors import InputError
from ..config import EncoderConfig
from ..family import Family
from . import bert, distilbert, ernie, modernbert, mpnet, roberta, t5, xlm_roberta, xlnet
from .recurrent.lstm import RECURRENT
from .recurrent.networks import NETWORKS

_MODULES = (bert, distilbert, ernie, modernbert, mpnet, roberta, t5, xlm_roberta, xlnet)
TRANSFORMERS: dict[str, Family] = {module.FAMILY.name: module.FAMILY for module in _MODULES}
FAMILIES = TRANSFORMERS | {name: network.family for name, network in NETWORKS.items()}
# A `model_type` that transformers refuses; `encoder_type` then has the real one.
OWN_MODEL_TYPE = "pragmax"


def read_config(stored: Mapping[str, Any]) -> EncoderConfig:
    """From the content of a config.json."""
    closed = stored.get("model_type") == OWN_MODEL_TYPE
    model_type = stored.get("encoder_type" if closed else "model_type")
    name = str(stored.get("network") if model_type == RECURRENT else model_type)
    if name not in FAMILIES:
        listed = ", ".join(sorted(TRANSFORMERS))
        raise InputError(f"its model_type is {name!r}; choose a model with one of {listed}")
    return FAMILIES[name].config.from_json({**stored, "model_type": model_type})

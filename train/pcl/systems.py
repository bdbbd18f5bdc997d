"""The systems of the paper's tables, as declarations. A new one is a line here."""

from collections.abc import Mapping
from typing import NamedTuple

ROBERTA, TROBERTA = "roberta", "troberta"
ENCODERS = {
    ROBERTA: "FacebookAI/roberta-base",
    TROBERTA: "FacebookAI/roberta-base",  # and then `pcl:troberta`
    "xlnet": "xlnet/xlnet-base-cased",
    "ernie": "nghuyong/ernie-2.0-base-en",
    "bert_large": "google-bert/bert-large-uncased",
}


class Member(NamedTuple):
    """One trained model. Systems that have the same member share it."""

    variant: str  # of the `pcl` config
    encoder: str = TROBERTA
    seed: int = 0
    augmentation: str = ""

    @property
    def name(self) -> str:
        return "-".join(filter(None, (*self[:2], self.augmentation, f"seed{self.seed}")))


class System(NamedTuple):
    tasks: Mapping[str, tuple[Member, ...]]  # who answers task "a", and who "b"
    method: str = "weighted"  # of joining several


def _alone(**members: Member) -> System:
    return System({task: (member,) for task, member in members.items()})


def _on(encoder: str, variant: str) -> Member:
    """Each encoder has its own seed, so that members still differ when `--init` replaces them."""
    return Member(variant, encoder, seed=max(0, list(ENCODERS).index(encoder) - 1))


def _three(variant: str) -> tuple[Member, ...]:
    return tuple(_on(encoder, variant) for encoder in (TROBERTA, "xlnet", "ernie"))


_LSAN = Member("lsan", ROBERTA)
_SUBMITTED = {"a": _three("a"), "b": (*_three("b"), _on("bert_large", "b"), _LSAN)}
_SEEDS = tuple(Member("recommended", ROBERTA, seed) for seed in range(3))

RECOMMENDED = "recommended"
SYSTEMS = {
    RECOMMENDED: System({"a": _SEEDS, "b": _SEEDS}, "mean"),
    "recommended_single": _alone(a=_SEEDS[0], b=_SEEDS[0]),
    # Table 7
    ROBERTA: _alone(a=Member("a", ROBERTA)),
    TROBERTA: _alone(a=Member("a"), b=Member("b")),
    "focal": _alone(a=Member("a_focal")),
    "focal_ensemble": System({"a": _three("a_focal")}),
    # Table 4
    **{name: _alone(a=_on(name, "a"), b=_on(name, "b")) for name in ("ernie", "xlnet")},
    "bert_large": _alone(b=_on("bert_large", "b")),
    "lsan": _alone(b=_LSAN),
    "ensemble": System(_SUBMITTED),
    "vote": System(_SUBMITTED, "vote"),
    "multi_task": _alone(a=Member("multi_task"), b=Member("multi_task")),
    **{name: _alone(b=Member(name)) for name in ("chain_p1", "chain_p2")},
    # Table 6
    "binary_relevance": _alone(b=Member("b")),
    **{name: _alone(b=Member(name)) for name in ("powerset", "chain")},
    # Section 5
    **{
        method.replace("-", "_"): _alone(a=Member("a", augmentation=method))
        for method in ("contextual", "eda", "back-translation")
    },
}

"""The systems of the paper's tables, as declarations. A new one is a line here."""

from collections.abc import Mapping
from typing import NamedTuple

ROBERTA, TROBERTA, MINILM, OWN_TEXTS = "roberta", "troberta", "minilm", "own_texts"
ENCODERS = {
    ROBERTA: "FacebookAI/roberta-base",
    TROBERTA: "FacebookAI/roberta-base",  # and then `pcl:troberta`
    "roberta_large": "FacebookAI/roberta-large",
    "modernbert_large": "answerdotai/ModernBERT-large",
    "xlnet": "xlnet/xlnet-base-cased",
    "ernie": "nghuyong/ernie-2.0-base-en",
    "bert_large": "google-bert/bert-large-uncased",
    MINILM: "sentence-transformers/all-MiniLM-L6-v2",  # for ELMo and the Universal Sentence Encoder
    OWN_TEXTS: "FacebookAI/roberta-base",  # its word vectors, and then `pcl:language_model`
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

    @property
    def everyone(self) -> list[Member]:
        return list(dict.fromkeys(member for team in self.tasks.values() for member in team))


class Classical(NamedTuple):
    learner: str
    features: str


def _alone(**members: Member) -> System:
    return System({task: (member,) for task, member in members.items()})


def _network(name: str, encoder: str = ROBERTA) -> System:
    return _alone(a=Member(f"{name}_a", encoder), b=Member(f"{name}_b", encoder))


def _on(encoder: str, variant: str) -> Member:
    """Each encoder has its own seed, so that members still differ when `--init` replaces them."""
    return Member(variant, encoder, seed=(TROBERTA, "xlnet", "ernie", "bert_large").index(encoder))


def _three(variant: str) -> tuple[Member, ...]:
    return tuple(_on(encoder, variant) for encoder in (TROBERTA, "xlnet", "ernie"))


_LSAN = Member("lsan", ROBERTA)
_SUBMITTED = {"a": _three("a"), "b": (*_three("b"), _on("bert_large", "b"), _LSAN)}
_LARGE = (
    Member("recommended", "roberta_large"),
    Member("recommended_modernbert", "modernbert_large"),
)
_SEEDS = tuple(Member("light", ROBERTA, seed) for seed in range(3))

RECOMMENDED = "recommended"
SYSTEMS: dict[str, System | Classical] = {
    RECOMMENDED: _alone(a=_LARGE[0], b=_LARGE[0]),
    "recommended_ensemble": System({"a": _LARGE, "b": _LARGE}, "mean"),
    "modernbert": _alone(a=Member("modernbert_a", "modernbert_large")),
    "light": _alone(a=_SEEDS[0], b=_SEEDS[0]),
    "light_ensemble": System({"a": _SEEDS, "b": _SEEDS}, "mean"),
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
    f"ulmfit_{OWN_TEXTS}": _network("ulmfit", OWN_TEXTS),
    # Table 5
    **{name: _network(name) for name in ("hahnn", "c_bilstm")},
    f"{MINILM}_bilstm": _network("bilstm", MINILM),
    **{
        f"{learner}_{features}": Classical(learner, features)
        for learner in ("svm", "lr", "rf")
        for features in ("word", "char", MINILM, "composite")
    },
    # Table 6
    "binary_relevance": _alone(b=Member("b")),
    **{name: _alone(b=Member(name)) for name in ("powerset", "chain")},
    # Section 5
    **{
        method.replace("-", "_"): _alone(a=Member("a", augmentation=method))
        for method in ("contextual", "eda", "back-translation")
    },
}

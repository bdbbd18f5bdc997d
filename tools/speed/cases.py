"""The cases that are timed, and the share of them that falls to each turn."""

import dataclasses
import importlib.util
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from ...input_pipeline.posts import Posts

MAX_LENGTH = 64
# Ways that only repeat a feed-forward layer's first product, and count FLOPs for posts.
OUR_MATMUL, PEER_MATMUL = "XLA", "PyTorch"
PRODUCTS_AT_ONCE = 8
POOL_BATCHES = 50  # as many as transformers' `group_by_length` sorts at once


OURS, OURS_FAST = "pragmax", "pragmax --fast"
COMPILED = "sorted, compiled"
PEERS = ("padded", "sorted", "onnxruntime", "openvino")  # the last two only predict


class BenchmarkCase(NamedTuple):
    title: str
    objective: str | None  # None for prediction
    batch_size: int
    labels: int = 0


CASES = {
    "masking": BenchmarkCase("Pragmatic masking", "masked_tokens", 32),
    "surrogate": BenchmarkCase("Surrogate step, 63,000 labels", "surrogate", 64, 63_000),
    "finetune32": BenchmarkCase("Fine-tuning", "classifier", 32, 4),
    "finetune8": BenchmarkCase("Fine-tuning", "classifier", 8, 4),
    "predict": BenchmarkCase("Prediction", None, 32, 4),
}


@dataclasses.dataclass(frozen=True)
class Workload:
    """All that both sides are given."""

    case: BenchmarkCase
    model: str
    precision: str
    texts: list[str]  # raw
    posts: "Posts"  # the same, tokenised and labelled
    turns: int
    steps_a_turn: int
    compile_peer: bool
    peers: Sequence[str] = PEERS
    fast: bool = False  # whether `predict --fast` is timed too
    compile_limit: float = math.inf  # seconds, for the peer
    matmul_seconds: float = 2
    matmul_rows: int = 0  # our side chooses, for its device

    def batches_by_turn(self, costs: Sequence[int]) -> list[list[int]]:
        """For each turn, the batches to time, given every batch's tokens.

        They stand for all the batches, at evenly spaced ranks of cost. Dealing them back and
        forth gives every turn about the same load. In prediction, all are timed.
        """
        ranked = sorted(range(len(costs)), key=costs.__getitem__)
        timed = self.turns * self.steps_a_turn if self.case.objective else len(costs)
        turns: list[list[int]] = [[] for _ in range(self.turns)]
        for number in range(timed):
            lap, seat = divmod(number, self.turns)
            batch = ranked[(2 * number + 1) * len(costs) // (2 * timed)]
            turns[~seat if lap % 2 else seat].append(batch)
        return turns


class Backend(Protocol):
    def settings(self) -> dict[str, Any]:
        """Fields of the `Workload` that the other side must share."""
        ...

    def warm_up(self) -> dict[str, Any]:
        """Gets ready to be timed, and reports its `ways`, `compile_seconds` and `peak_bytes`."""
        ...

    def take_turn(self, way: str, turn: int) -> float:
        """Returns the number of posts, once the device has finished with them."""
        ...


def has_pytorch() -> bool:
    return importlib.util.find_spec("torch") is not None


def repeat_products(multiply: Callable[[], object], flops: float, seconds: float) -> float:
    """Calls `multiply`, which does `flops` and waits for them, at least once. Gives the total."""
    end, calls = time.perf_counter() + seconds, 0
    while not calls or time.perf_counter() < end:
        multiply()
        calls += 1
    return calls * flops


def peak_host_bytes() -> int:
    import resource  # not on Windows, where the rest of the command line should still work

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

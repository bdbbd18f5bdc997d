"""The peer's side of the benchmark: transformers with PyTorch, batched in several ways."""

import time
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

from ...train.model_io.hub import find_model
from .cases import (
    COMPILED,
    MAX_LENGTH,
    PEER_MATMUL,
    PRODUCTS_AT_ONCE,
    Workload,
    peak_host_bytes,
    repeat_products,
)

FIXED, BY_BATCH, SORTED = "padded to 64", "padded by batch", "sorted"


class _Batch(NamedTuple):
    posts: int
    tokens: int
    inputs: dict[str, torch.Tensor]


class TorchBackend:
    """Every way gets fused AdamW and fused attention, and none pays for a Trainer or a loader."""

    def __init__(self, workload: Workload) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._workload, case = workload, workload.case
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._dtype = getattr(torch, workload.precision)
        folder = find_model(workload.model)
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
        auto: Any = transformers.AutoModelForMaskedLM
        head = {}
        if case.labels:
            auto = transformers.AutoModelForSequenceClassification
            head = {"num_labels": case.labels, "ignore_mismatched_sizes": True}
        model = auto.from_pretrained(folder, **head)
        if self._device == "cuda":  # its matrix units want it so; a compiler would pad each call
            model.resize_token_embeddings(pad_to_multiple_of=64, mean_resizing=False)
        self._model = model.to(self._device).train(bool(case.objective))
        self._compiled = torch.compile(model, dynamic=True) if workload.compile_peer else None
        self._optimizer = torch.optim.AdamW(model.parameters(), 1e-5, eps=1e-6, fused=True)
        self._scaler = torch.GradScaler(self._device, enabled=self._dtype == torch.float16)

        lengths = workload.posts.lengths
        as_given, by_length = np.arange(len(lengths)), np.argsort(lengths, kind="stable")
        orders = {FIXED: as_given, BY_BATCH: as_given} if "padded" in workload.peers else {}
        orders |= {SORTED: by_length}
        orders |= {COMPILED: by_length} if workload.compile_peer else {}
        self._turns = {way: self._collate_turns(way, order) for way, order in orders.items()}
        self._sessions: dict[str, Any] = {}

    def settings(self) -> dict[str, Any]:
        return {}

    def warm_up(self) -> dict[str, Any]:
        for _ in range(2 if self._workload.peers else 0):  # the optimizer has no state at first
            self._run(SORTED, max(self._batches(SORTED), key=lambda batch: batch.tokens))
        on_gpu = self._device == "cuda"
        peak = torch.cuda.max_memory_allocated() if on_gpu else peak_host_bytes()
        seconds = self._compile() if self._workload.compile_peer else 0.0
        for way in self._turns if on_gpu else ():  # kernels are chosen once for each shape
            for batch in self._batches(way):
                self._run(way, batch)
        self._multiply(seconds=0)
        runtimes = {"onnxruntime", "openvino"}.intersection(self._workload.peers)
        if runtimes and not (self._workload.case.objective or on_gpu):
            from .onnx_peers import open_peers

            batches = [self._arrays(batch) for batch in self._turns[SORTED][0]]
            self._sessions = open_peers(self._model, batches, runtimes, int8=self._workload.fast)
        native = [way for way in self._turns if way != SORTED or "sorted" in self._workload.peers]
        ways = [*native, *self._sessions, PEER_MATMUL]
        return {"ways": ways, "compile_seconds": seconds, "peak_bytes": peak}

    def take_turn(self, way: str, turn: int) -> float:
        if way == PEER_MATMUL:
            return self._multiply(self._workload.matmul_seconds)
        batches = self._turns.get(way, self._turns[SORTED])[turn]
        for batch in batches:
            if way in self._sessions:
                self._sessions[way](self._arrays(batch))
            else:
                self._run(way, batch)
        if self._device == "cuda":
            torch.cuda.synchronize()
        if way not in (FIXED, BY_BATCH):  # a turn of long posts counts for more than one of short
            return sum(batch.tokens for batch in batches) / self._workload.posts.lengths.mean()
        return sum(batch.posts for batch in batches)

    def _compile(self) -> float:
        """Its seconds. Any new length may compile again, so past the limit that way is dropped."""
        start = time.perf_counter()
        for batch in self._batches(COMPILED):
            if time.perf_counter() - start > self._workload.compile_limit:
                del self._turns[COMPILED]
                break
            self._run(COMPILED, batch)
        return time.perf_counter() - start

    def _arrays(self, batch: _Batch) -> dict[str, np.ndarray]:
        return {name: batch.inputs[name].numpy() for name in ("input_ids", "attention_mask")}

    def _multiply(self, seconds: float) -> float:
        config = self._model.config
        x, weight = (
            torch.randn(rows, config.hidden_size, dtype=self._dtype, device=self._device)
            for rows in (self._workload.matmul_rows, config.intermediate_size)
        )
        return repeat_products(
            lambda: [torch.inner(x, weight)[0, 0] for _ in range(PRODUCTS_AT_ONCE)].pop().item(),
            2 * PRODUCTS_AT_ONCE * len(x) * weight.numel(),
            seconds,
        )

    def _batches(self, way: str) -> list[_Batch]:
        return [batch for batches in self._turns.get(way, ()) for batch in batches]

    def _collate_turns(self, way: str, order: np.ndarray) -> list[list[_Batch]]:
        size = self._workload.case.batch_size
        batches = np.split(order, range(size, len(order), size))
        costs = [self._workload.posts.lengths[batch].max() * len(batch) for batch in batches]
        return [
            [self._collate(way, batches[number]) for number in turn]
            for turn in self._workload.batches_by_turn(costs)
        ]

    def _collate(self, way: str, chosen: np.ndarray) -> _Batch:
        """Ahead of time, as a loader's workers would."""
        posts = self._workload.posts.take(chosen)
        spans = zip(posts.starts, posts.starts + posts.lengths, strict=True)
        ids = [posts.tokens[start:end].tolist() for start, end in spans]
        inputs = dict(self._tokenizer.pad({"input_ids": ids}, **_padding(way)))
        if self._workload.case.labels:
            inputs["labels"] = torch.tensor(posts.labels).long()
        else:
            tokens = inputs["input_ids"]
            selected = (torch.rand(tokens.shape) < 0.15) & inputs["attention_mask"].bool()
            inputs["labels"] = tokens.where(selected, -100)
            inputs["input_ids"] = tokens.masked_fill(selected, self._tokenizer.mask_token_id)
        on_device = {name: tensor.to(self._device) for name, tensor in inputs.items()}
        return _Batch(len(posts), int(posts.lengths.sum()), on_device)

    def _run(self, way: str, batch: _Batch) -> None:
        model: Any = self._compiled if way == COMPILED else self._model
        autocast = torch.autocast(self._device, self._dtype, enabled=self._dtype != torch.float32)
        if not self._workload.case.objective:
            inputs = {name: value for name, value in batch.inputs.items() if name != "labels"}
            with torch.inference_mode(), autocast:
                model(**inputs).logits.softmax(-1).cpu()
            return
        with autocast:
            loss = model(**batch.inputs).loss
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        torch.nn.utils.clip_grad_norm_(self._model.parameters(), 1.0)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()


def _padding(way: str) -> dict[str, Any]:
    padding = "max_length" if way == FIXED else "longest"
    return {"padding": padding, "max_length": MAX_LENGTH, "return_tensors": "pt"}

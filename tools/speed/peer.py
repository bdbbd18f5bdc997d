"""The peer's side of the benchmark: transformers with PyTorch, batched in three ways."""

import time
from typing import Any

import numpy as np
import torch
import transformers

from ...input_pipeline.files.model_names import find_model
from ...input_pipeline.text.normalize import normalize
from .works import MAX_LENGTH, Workload, peak_host_bytes

FIXED, BY_BATCH, SORTED, COMPILED = "padded to 64", "padded by batch", "sorted", "sorted, compiled"


class Peer:
    """Every way gets fused AdamW and fused attention, and none pays for a Trainer or a loader."""

    def __init__(self, workload: Workload) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._workload, work = workload, workload.work
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._dtype = getattr(torch, workload.precision)
        folder = find_model(workload.model)
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
        auto: Any = transformers.AutoModelForMaskedLM
        head = {}
        if work.labels:
            auto = transformers.AutoModelForSequenceClassification
            head = {"num_labels": work.labels, "ignore_mismatched_sizes": True}
        model = auto.from_pretrained(folder, **head).to(self._device).train(bool(work.config))
        self._model = model
        self._compiled = torch.compile(model, dynamic=True) if workload.compile_peer else None
        self._optimizer = torch.optim.AdamW(model.parameters(), 1e-5, eps=1e-6, fused=True)
        self._scaler = torch.GradScaler(self._device, enabled=self._dtype == torch.float16)
        self._texts = [normalize(text) for text in workload.texts]

        lengths = workload.posts.lengths
        as_given, by_length = np.arange(len(lengths)), np.argsort(lengths, kind="stable")
        orders = {FIXED: as_given, BY_BATCH: as_given, SORTED: by_length}
        orders |= {COMPILED: by_length} if self._compiled else {}
        self._hands = {way: self._deal(order) for way, order in orders.items()}

    def warm_up(self) -> dict[str, Any]:
        batches = [batch for hand in self._hands[SORTED] for batch in hand]
        longest = max(batches, key=lambda batch: self._workload.posts.lengths[batch].sum())
        self._run(SORTED, longest)
        on_gpu = self._device == "cuda"
        peak = torch.cuda.max_memory_allocated() if on_gpu else peak_host_bytes()
        start = time.perf_counter()
        for batch in batches if self._compiled else ():  # any new length may compile again
            self._run(COMPILED, batch)
        seconds = time.perf_counter() - start
        return {"ways": list(self._hands), "compile_seconds": seconds, "peak_bytes": peak}

    def take_turn(self, way: str, turn: int) -> int:
        for batch in self._hands[way][turn]:
            self._run(way, batch)
        if self._device == "cuda":
            torch.cuda.synchronize()
        return sum(map(len, self._hands[way][turn]))

    def _deal(self, order: np.ndarray) -> list[list[np.ndarray]]:
        size = self._workload.work.batch_size
        batches = np.split(order, range(size, len(order), size))
        costs = [self._workload.posts.lengths[batch].max() * len(batch) for batch in batches]
        return [[batches[number] for number in hand] for hand in self._workload.deal(costs)]

    def _run(self, way: str, batch: np.ndarray) -> None:
        model: Any = self._compiled if way == COMPILED else self._model
        padding = {"padding": "max_length" if way == FIXED else "longest", "max_length": MAX_LENGTH}
        autocast = torch.autocast(self._device, self._dtype, enabled=self._dtype != torch.float32)
        if not self._workload.work.config:
            texts = [self._texts[post] for post in batch]
            inputs = self._tokenizer(texts, truncation=True, return_tensors="pt", **padding)
            with torch.inference_mode(), autocast:
                model(**inputs.to(self._device)).logits.softmax(-1).cpu()
            return
        with autocast:
            loss = model(**self._training_inputs(batch, padding)).loss
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        torch.nn.utils.clip_grad_norm_(self._model.parameters(), 1.0)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()

    def _training_inputs(self, batch: np.ndarray, padding: dict[str, Any]) -> Any:
        """From stored tokens, like ours. Its masks are random, which costs it less than cues."""
        posts = self._workload.posts.take(batch)
        spans = zip(posts.starts, posts.starts + posts.lengths, strict=True)
        ids = [posts.tokens[start:end].tolist() for start, end in spans]
        inputs = self._tokenizer.pad({"input_ids": ids}, return_tensors="pt", **padding)
        if self._workload.work.labels:
            inputs["labels"] = torch.tensor(posts.labels).long()
        else:
            tokens = inputs["input_ids"]
            selected = (torch.rand(tokens.shape) < 0.15) & inputs["attention_mask"].bool()
            inputs["labels"] = tokens.where(selected, -100)
            inputs["input_ids"] = tokens.masked_fill(selected, self._tokenizer.mask_token_id)
        return inputs.to(self._device)

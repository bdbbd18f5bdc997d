"""Runs a trained model over any number of posts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int
from tqdm import tqdm

from ...flax_models.pooling import Pooling
from ...input_pipeline.batch import PADDING, Batch
from ...input_pipeline.labelled.encoding import encode_texts
from ...input_pipeline.labelled.examples import Example
from ...input_pipeline.packing import SHORT_POST, SHORTEST_ROW, Packer, fill_rows
from ...input_pipeline.posts import Posts
from ..hardware.devices import Devices, keeping_compilations
from ..hardware.fused_attention import fused_attention_wins
from ..model_inputs import packed_inputs
from ..model_io.metadata import HeadSpec
from ..model_io.pretrained import PretrainedModel

_MAX_POSTS, _MAX_OUTPUTS = 4096, 2**23  # at once
_LEAST_ACTIVATIONS = 2**18  # in a micro-batch, or a tiny model would wait for its calls
_LEAST_TO_SPLIT = 1024  # posts, for which one more shape is worth compiling

PendingOutputs = Callable[[], Float[np.ndarray, "posts outputs"]]
"""Waits for work that has been started."""


class Backend(Protocol):
    def start(self, posts: Posts) -> PendingOutputs: ...


class BatchInference:
    """Gives each post's logits or, without the `head`, its pooled state."""

    def __init__(
        self,
        folder: PretrainedModel,
        precision: str = "float32",
        *,
        head: bool = True,
        pooling: Pooling | None = None,  # in place of the model's own
    ) -> None:
        self.folder, self.truncated, metadata = folder, 0, folder.metadata
        self.devices = Devices.of(jax.local_devices()) if jax.process_count() > 1 else Devices.of()
        self._width = len(metadata.labels) if head else folder.config.hidden_size
        self.chunk_size = min(_MAX_POSTS, _MAX_OUTPUTS // self._width)
        spec = metadata.head_spec if head else HeadSpec()
        dtype = self.devices.dtype(precision)
        self.model = model = folder.read_only().load_with_head(spec, dtype, seed=0)
        model.pooling = pooling or model.pooling
        model.fused_attention = fused_attention_wins(self.devices, folder.config, dtype)
        graph, self._params = nnx.graphdef(model), self.devices.params_of(model)

        def outputs(params: Any, batch: Batch) -> Float[Array, "shards slots outputs"]:
            def of_shard(shard: Batch) -> Array:
                inputs = packed_inputs(shard, shard.tokens)
                return nnx.merge(graph, params).predict(inputs, shard.post_starts)

            if len(batch.tokens) == 1:  # under `vmap`, XLA on a CPU copies activations
                return of_shard(jax.tree.map(lambda shards: shards[0], batch))[None]
            return jax.vmap(of_shard)(batch)

        self._outputs = jax.jit(outputs, compiler_options=self.devices.compiler_options)

    def on_examples(self, examples: Sequence[Example]) -> Float[np.ndarray, "posts outputs"]:
        starts = range(0, len(examples), self.chunk_size)
        chunks = (self._encoded(examples[n : n + self.chunk_size]) for n in starts)
        return self._on_chunks(chunks, len(examples))

    def all(self, posts: Posts) -> Float[np.ndarray, "posts outputs"]:
        return self._on_chunks(posts.chunks(self.chunk_size), len(posts))

    def start(self, posts: Posts) -> PendingOutputs:
        """The device works on them while the caller goes on."""
        narrow = _LEAST_ACTIVATIONS // self.folder.config.hidden_size
        tokens = max(self.devices.micro_batch_tokens, narrow if len(posts) >= _MAX_POSTS / 2 else 0)
        short = SHORT_POST
        if self.folder.family.answers_questions:  # a spare slot costs a pass of its decoder
            short = min(1 << int(np.log2(max(short, 0.8 * posts.lengths.mean()))), SHORTEST_ROW)
        batches = list(micro_batches(posts, self.devices.count, tokens, short))
        sent = self.devices.send([batch for batch, _ in batches])
        outputs = [self._outputs(self._params, batch) for batch in sent]

        def collected() -> np.ndarray:
            result = np.empty((len(posts), self._width), np.float32)
            for (batch, places), output in zip(batches, outputs, strict=True):
                result[places] = np.asarray(output)[batch.post_places != PADDING]
            return result

        return collected

    def _encoded(self, examples: Sequence[Example]) -> Posts:
        metadata, tokenizer = self.folder.metadata, self.folder.prompted_tokenizer
        examples = [
            example.as_read(metadata.cleaning, metadata.hidden_cues)
            if metadata.hidden_cues or example.first_cleaned
            else example
            for example in examples
        ]
        posts, truncated = encode_texts(examples, tokenizer, metadata.max_length)
        self.truncated += truncated
        return posts

    @keeping_compilations()
    def _on_chunks(self, chunks: Iterable[Posts], posts: int) -> Float[np.ndarray, "posts outputs"]:
        count = -(-posts // self.chunk_size)
        shown = tqdm(chunks, "reading", count, disable=None if count > 1 else True, leave=False)
        outputs = (self.start(chunk)() for chunk in shown)
        return np.concatenate([np.empty((0, self._width), np.float32), *outputs])


def micro_batches(
    posts: Posts, shards: int, max_tokens: int, short_post: int = SHORT_POST
) -> Iterator[tuple[Batch, Int[np.ndarray, "filled_slots"]]]:
    """Each with the numbers of its posts."""
    left = np.arange(len(posts))
    while len(left):
        longest = int(posts.lengths[left].max())
        packer = Packer.general(
            longest_post=longest, shards=shards, max_tokens=max_tokens, short_post=short_post
        )
        is_now = _in_long_rows(posts.lengths[left], packer.length)
        chosen, left = left[is_now], left[~is_now]
        for batch in packer.pack(posts.take(chosen)):
            yield batch, chosen[batch.post_places[batch.post_places != PADDING]]


def _in_long_rows(lengths: Int[np.ndarray, "posts"], length: int) -> Bool[np.ndarray, "posts"]:
    """The posts that need rows so long, and those that fill them up. Attention costs by the row."""
    if length <= SHORTEST_ROW or len(lengths) < _LEAST_TO_SPLIT:
        return np.ones(len(lengths), bool)
    rows, _ = fill_rows(lengths, length)
    return np.isin(rows, rows[lengths > length // 2])

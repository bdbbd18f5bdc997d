"""Gives posts labels, with a classifier, a surrogate model or an ensemble."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from ...errors import InputError
from ...input_pipeline.labelled.examples import Example
from ...input_pipeline.posts import Posts
from ...input_pipeline.storage.manifests import fingerprint_of
from ...input_pipeline.text.chunks import Chunk, EncodedChunk, ahead, encode_chunk, mapped_ahead
from ...input_pipeline.text.text_encoder import TextEncoder
from ..hardware.devices import keeping_compilations
from ..model_io.ensemble import Ensemble
from ..model_io.folder import ModelFolder
from .batch_inference import Backend, BatchInference, PendingOutputs

_Start = Callable[[Sequence[Posts]], PendingOutputs]  # in place of `Predictor.start`


class Predictor:
    def __init__(self, folder: ModelFolder | Ensemble, precision: str = "float32") -> None:
        if not folder.metadata.labels:
            raise InputError(
                f"{folder.name} is not a classifier; make one from it with "
                f"`pragmax finetune FILE --init {folder.name} --out DIR`"
            )
        self.folder = folder
        self.labels, self.calibration = folder.metadata.labels, folder.metadata.calibration
        models = list(_models_in(folder))
        self.parts = [BatchInference(model, precision) for model in models]
        self.encoders = [_text_encoder(model) for model in models]
        self.chunk_size = min(part.chunk_size for part in self.parts)

    @property
    def truncated(self) -> int:
        return max(part.truncated for part in self.parts)

    @property
    def max_length(self) -> int:
        return self.folder.metadata.max_length

    @functools.cached_property
    def fingerprint(self) -> str:
        weights = [part.folder.fingerprint() for part in self.parts]
        return fingerprint_of((weights, repr(self.calibration)))

    def require_classes(self, use: str) -> None:
        if self.folder.metadata.is_rating:
            raise InputError(f"{self.folder.name} gives ratings, and {use} needs a classifier")

    def check_pairs(self, given: bool) -> None:
        if self.folder.metadata.paired and not given:
            raise InputError(f"{self.folder.name} reads pairs of texts; add --pair-column")
        if given and self.folder.metadata.history and not self.folder.metadata.paired:
            raise InputError(f"{self.folder.name} learned from single texts; give it no pairs")

    def on_examples(
        self, examples: Sequence[Example], *, clip: bool = True
    ) -> Float[np.ndarray, "posts labels"]:
        """Their logits, or their ratings."""
        return _joined(self.folder, (part.on_examples(examples) for part in self.parts), clip=clip)

    def all(self, posts: Posts) -> Float[np.ndarray, "posts labels"]:
        """The logits of posts that its own tokenizer has encoded."""
        return _joined(self.folder, (part.all(posts) for part in self.parts))

    def start(self, posts: Sequence[Posts], backends: Sequence[Backend] = ()) -> PendingOutputs:
        """On the logits of the same posts, as each of the `encoders` gives them."""
        pairs = zip(backends or self.parts, posts, strict=True)
        pending = [backend.start(encoded) for backend, encoded in pairs]
        return lambda: _joined(self.folder, (outputs() for outputs in pending))

    def predict(
        self, texts: Sequence[str], pairs: Sequence[str] | None = None, start: _Start | None = None
    ) -> Float[np.ndarray, "posts labels"]:
        """The probabilities for raw texts, or their ratings. They are NaN for an empty one."""
        starts = range(0, len(texts), size := self.chunk_size)
        chunks = (Chunk(texts[n : n + size], pairs and pairs[n : n + size]) for n in starts)
        results = self.stream(chunks, start)
        hidden = None if len(starts) > 1 else True
        shown = tqdm(results, "reading", len(starts), disable=hidden, leave=False)
        return np.concatenate([np.empty((0, len(self.labels)), np.float32), *shown])

    def stream(
        self, chunks: Iterable[Chunk], start: _Start | None = None, workers: int = 0
    ) -> Iterator[Float[np.ndarray, "posts labels"]]:
        """Each chunk's probabilities. While the caller uses them, the next ones are worked on."""

        def started(chunk: EncodedChunk) -> tuple[EncodedChunk, PendingOutputs | None]:
            for part, cut in zip(self.parts, chunk.truncated, strict=False):
                part.truncated += cut
            with keeping_compilations():
                return chunk, (start or self.start)(chunk.posts) if chunk.posts else None

        encoded = mapped_ahead(functools.partial(encode_chunk, self.encoders), chunks, workers)
        is_rating = self.folder.metadata.is_rating
        dtype = float if is_rating else np.float32  # which would round 4.3 to above 4.3
        for chunk, logits in ahead(map(started, encoded), 1):
            result = np.full((len(chunk.is_filled), len(self.labels)), np.nan, dtype)
            if logits:
                result[chunk.is_filled] = (
                    logits() if is_rating else self.calibration.probabilities(logits())
                )
            yield result

    def named(self, probabilities: Float[np.ndarray, "posts labels"]) -> list[list[str] | None]:
        answers, empty = self.calibration.predictions(probabilities), np.isnan(probabilities[:, 0])
        return [
            None if is_empty else [self.labels[label] for label in answer]
            for answer, is_empty in zip(answers, empty.tolist(), strict=True)
        ]


def length_check(folder: ModelFolder | Ensemble) -> Callable[[str], bool]:
    """Tells whether the model reads all of a text. It loads no weights."""
    encoders = [_text_encoder(model) for model in _models_in(folder)]
    return lambda text: not any(encoder.encode([text], None)[1] for encoder in encoders)


def _models_in(folder: ModelFolder | Ensemble) -> Iterator[ModelFolder]:
    if isinstance(folder, ModelFolder):
        yield folder
    for member in folder.members:
        yield from _models_in(member)


def _joined(
    folder: ModelFolder | Ensemble, outputs: Iterator[np.ndarray], *, clip: bool = True
) -> np.ndarray:
    """`outputs` are in the order of `_models_in`."""
    if isinstance(folder, ModelFolder):
        joined = next(outputs)
    else:
        joined = folder.join([_joined(member, outputs, clip=clip) for member in folder.members])
    rating_range = folder.metadata.rating_range
    return joined.astype(float).clip(*rating_range) if clip and rating_range else joined


def _text_encoder(model: ModelFolder) -> TextEncoder:
    metadata = model.metadata
    return TextEncoder(
        model.tokenizer,
        metadata.pooling.prompt,
        metadata.max_length,
        metadata.cleaning,
        metadata.hidden_cues,
    )

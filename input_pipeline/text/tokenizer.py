"""Turns normalised posts into tokens, each marked with the cue that it belongs to."""

import bisect
import collections
import dataclasses
import functools
import hashlib
import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import tokenizers
from jaxtyping import Bool
from tokenizers.normalizers import Sequence as Normalizers

from ...errors import InputError
from ..posts import NO_LABEL, Posts
from . import plain_words
from .cues import Cue, Kind, find_cues
from .normalize import exported_steps
from .portable_patterns import without_flag_or_keep
from .sentences import hashed_sentences
from .tokenizer_files import read_source

_SPECIAL_TOKENS = {
    "cls_token": ("<s>", "[CLS]", "<cls>"),
    "sep_token": ("</s>", "[SEP]", "<sep>"),
    "pad_token": ("<pad>", "[PAD]"),
    "unk_token": ("<unk>", "[UNK]"),
    "mask_token": ("<mask>", "[MASK]"),
}
NO_OFFSETS = (
    "BERTweet's tokenizer cannot place cues, so it can only be fine-tuned; choose another model"
)
NO_VECTOR = "[NO VECTOR]"  # the unknown token of a model that must not meet one
HASHED = "[HASHED]"  # in a vocabulary, says that its words are the hashes of sentences
_PROBE = "USER Crème brûlée, ＡＧＡＩＮ?! #MondayMotivation 😂 URL"


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """A Hugging Face tokenizer for which a typed `<mask>` or `</s>` is ordinary text."""

    source: str = dataclasses.field(repr=False)  # the text of a `tokenizer.json`

    takes_cleaning: ClassVar[bool] = True  # whether its saved files can hold steps of ours

    @classmethod
    def load(cls, folder: Path, post_processor: dict[str, Any] | None = None) -> Self:
        """With `post_processor` in place of the stored one."""
        if is_bertweets(folder):
            raise InputError(NO_OFFSETS)
        try:
            spec = _without_cleaning(json.loads(read_source(folder)))
            spec["post_processor"] = post_processor or spec.get("post_processor")
            tokenizer = cls(json.dumps(spec))
            tokenizer._backend  # noqa: B018  (parse it now, while the folder can be named)
        except Exception as error:  # `tokenizers` raises nothing narrower
            raise InputError(
                f"{folder} holds no usable tokenizer.json ({error}); "
                "download or save the model again, with its tokenizer"
            ) from error
        return tokenizer

    @functools.cached_property
    def _backend(self) -> tokenizers.Tokenizer:
        return _parse(self.source)

    @functools.cached_property
    def special_tokens(self) -> dict[str, str]:
        """The special tokens by their roles, named as in `tokenizer_config.json`.

        MPNet's vocabulary has both spellings, and marks the one that it uses.
        """
        marked = {token.content for token in self._backend.get_added_tokens_decoder().values()}
        return {
            role: spelling
            for role, spellings in _SPECIAL_TOKENS.items()
            for spelling in sorted(spellings, key=marked.__contains__)
            if self._backend.token_to_id(spelling) is not None
        }

    @property
    def mask_id(self) -> int:
        if "mask_token" not in self.special_tokens:
            raise InputError("this tokenizer has no <mask> or [MASK] token; choose another model")
        return self._backend.token_to_id(self.special_tokens["mask_token"]) or 0

    @property
    def pad_id(self) -> int:
        return self._backend.token_to_id(self.special_tokens.get("pad_token", "")) or 0

    @functools.cached_property
    def vocab_size(self) -> int:
        return self._backend.get_vocab_size()

    @functools.cached_property
    def fingerprint(self) -> str:
        """Equal for tokenizers that give the same ids, however their files are laid out."""
        self._backend.no_truncation()
        behaviour = sorted(self._backend.get_vocab().items()), self._backend.encode(_PROBE).ids
        return hashlib.sha256(json.dumps(behaviour).encode()).hexdigest()[:16]

    @functools.cached_property
    def splits_at_spaces(self) -> bool:
        """Whether a word always gets the same tokens, whatever stands around it, as in BERT."""
        splitter = self._backend.pre_tokenizer
        byte_level = (
            isinstance(splitter, tokenizers.pre_tokenizers.ByteLevel) and splitter.use_regex
        )
        normalizer = self._backend.normalizer
        steps = list(normalizer) if isinstance(normalizer, Normalizers) else [normalizer]  # pyright: ignore[reportArgumentType]
        like_bert = (
            isinstance(self._backend.model, tokenizers.models.WordPiece)
            and isinstance(splitter, tokenizers.pre_tokenizers.BertPreTokenizer)
            and all(isinstance(step, tokenizers.normalizers.BertNormalizer) for step in steps)
        )
        added = self._backend.get_added_tokens_decoder().values()
        only_special = all(token.special for token in added)
        return only_special and (like_bert or (byte_level and normalizer is None))

    @functools.cached_property
    def is_for_english(self) -> bool:
        """An English vocabulary has hardly any words with letters from outside ASCII."""
        sample = [[token] for token in range(0, self.vocab_size, 1 + self.vocab_size // 5000)]
        pieces = [piece.strip(" #") for piece in self._backend.decode_batch(sample)]
        foreign = [piece for piece in pieces if piece.isalpha() and not piece.isascii()]
        words = sum(len(piece) > 1 for piece in foreign)  # BERT has single letters of many scripts
        return words < 0.01 * len(pieces) and len(foreign) < 0.2 * len(pieces)

    def unknown_share(self, texts: Iterable[str]) -> float:
        """Of the letters of these texts, those that it has no token for."""
        uses = collections.Counter(filter(str.isalpha, itertools.chain.from_iterable(texts)))
        unknown = self._backend.token_to_id(self.special_tokens.get("unk_token", ""))
        by_letter = zip(uses.values(), self.ids_of_each(list(uses)), strict=True)
        return sum(count for count, ids in by_letter if unknown in ids) / max(1, uses.total())

    @property
    def has_closing_segment(self) -> bool:
        """XLNet's gives its closing `<cls>` a third segment."""
        return self._backend.encode("a").type_ids[-1] == 2

    def layout(self, *, paired: bool) -> list[tuple[int | str, int]]:
        """Its special tokens around the texts "A" and "B", each with its segment."""
        self._backend.no_truncation()
        probe = self._backend.encode("a", "a" if paired else None)
        pieces: list[tuple[int | str, int]] = []
        for token, text, segment in zip(probe.ids, probe.sequence_ids, probe.type_ids, strict=True):
            if text is None:
                pieces.append((token, segment))
            elif ("AB"[text], segment) not in pieces:
                pieces.append(("AB"[text], segment))
        return pieces

    @functools.cached_property
    def margins(self) -> tuple[int, int]:
        """How many special tokens open a post, and how many close it."""
        pieces = [piece for piece, _ in self.layout(paired=False)]
        return pieces.index("A"), pieces[::-1].index("A")

    @property
    def post_processor(self) -> dict[str, Any]:
        return json.loads(self.source)["post_processor"]

    def with_post_processor(self, post_processor: dict[str, Any]) -> Self:
        return type(self)(json.dumps(json.loads(self.source) | {"post_processor": post_processor}))

    def with_plain_words(self) -> Self:
        """One that drops links and punctuation, and spells contractions out. It is saved so."""
        return self if self._has_plain_words else self.with_first_steps(plain_words.STEPS)

    @property
    def _has_plain_words(self) -> bool:
        return json.dumps(plain_words.STEPS[-2]) in self.source

    def with_words(self, words: Iterable[str]) -> tuple[Self, dict[str, int]]:
        """Those that it does not know take the `[unused]` places of BERT's vocabulary, in turn."""
        spec, normalizer = json.loads(self.source), self._backend.normalizer
        vocab, unknown, added = spec["model"]["vocab"], self.special_tokens.get("unk_token"), {}
        if spec["model"]["type"] != "WordPiece":
            return self, added
        unused = [token for token in vocab if token.startswith("[unused")]
        for word in words:
            spelling = normalizer.normalize_str(word).strip() if normalizer else word
            if unused and spelling not in vocab and self.spellings(self.ids_of(word)) == [unknown]:
                vocab[spelling] = added[word] = vocab.pop(unused.pop(0))
        return type(self)(json.dumps(spec)), added

    def with_first_steps(self, steps: list[dict[str, Any]]) -> Self:
        return type(self)(json.dumps(_normalising_first(json.loads(self.source), steps)))

    def ids_of(self, text: str) -> list[int]:
        """Without special tokens."""
        self._backend.no_truncation()
        return self._backend.encode(text, add_special_tokens=False).ids

    def ids_of_each(self, texts: list[str]) -> list[list[int]]:
        self._backend.no_truncation()
        encodings = self._backend.encode_batch_fast(texts, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def __getstate__(self) -> dict[str, Any]:
        """A pickled backend would forget that a typed `<mask>` is ordinary text."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def encode(
        self,
        texts: Sequence[str],
        max_length: int,
        pairs: Sequence[str] | None = None,
        *,
        mark_cues: bool = True,  # only masking reads them, and they take half of the time
    ) -> tuple[Posts, Bool[np.ndarray, "posts"]]:
        """Normalised texts as unlabelled posts, and which of them were truncated.

        With `mark_cues` a long post loses its start, since cues gather at the end.
        """
        backend = self._backend
        backend.enable_truncation(max_length, direction="left" if mark_cues else "right")
        if backend.token_to_id(HASHED) is not None:
            texts = [hashed_sentences(text) for text in texts]
        inputs = list(texts) if pairs is None else list(zip(texts, pairs, strict=True))
        encodings = (backend.encode_batch if mark_cues else backend.encode_batch_fast)(inputs)
        lengths = np.array([len(encoding) for encoding in encodings], np.int32)
        starts = np.cumsum(lengths, dtype=np.int64) - lengths

        def flat(field: str, dtype: type) -> np.ndarray:
            values = (getattr(encoding, field) for encoding in encodings)
            return np.fromiter(itertools.chain.from_iterable(values), dtype)

        kinds = flat("special_tokens_mask", np.uint8) * np.uint8(Kind.SPECIAL)
        cues, longest_cues = np.zeros_like(kinds), np.zeros_like(lengths)
        first_lengths = lengths.copy()
        for post, (text, encoding) in enumerate(zip(texts, encodings, strict=True)):
            if pairs is not None:
                first_lengths[post] = encoding.type_ids.count(0)
            spans = _token_spans(find_cues(text), encoding) if mark_cues else ()
            for number, (kind, first, last) in enumerate(spans):
                span = slice(starts[post] + first, starts[post] + last)
                kinds[span], cues[span] = kind, number % 255 + 1
                longest_cues[post] = max(longest_cues[post], last - first)

        tokens, labels = flat("ids", np.int32), np.full_like(lengths, NO_LABEL)
        if (tokens == backend.token_to_id(NO_VECTOR)).any():
            raise InputError(
                "this model has vectors only for the sentences that it was made with; "
                "choose another for new texts"
            )
        posts = Posts(tokens, kinds, cues, starts, lengths, first_lengths, longest_cues, labels)
        return posts, np.array([bool(encoding.overflowing) for encoding in encodings], bool)

    def offsets(self, text: str, max_length: int) -> list[tuple[int, int]]:
        """Each token's characters in the text."""
        self._backend.enable_truncation(max_length)
        return self._backend.encode(text).offsets

    def whole_words(self) -> dict[int, str]:
        """The tokens that are a word by themselves, after a space."""
        decoded = self._backend.decode_batch([[token] for token in range(self.vocab_size)])
        words = {
            token: piece.strip() for token, piece in enumerate(decoded) if piece.strip().isalpha()
        }
        again = self.ids_of_each([f" {word}" for word in words.values()])
        return {n: words[n] for n, ids in zip(words, again, strict=True) if ids == [n]}

    def tokens_of(self, marks: str) -> list[int]:
        """Those that are one of these characters, with or without a space before it."""
        ids = (self._backend.token_to_id(space + mark) for mark in marks for space in ("", *"Ġ▁"))
        return [token for token in ids if token is not None]

    def spellings(self, ids: Sequence[int]) -> list[str]:
        """Tokens as the vocabulary spells them."""
        added = self._backend.get_added_tokens_decoder()  # `id_to_token` would normalise these
        return [
            added[token].content if token in added else self._backend.id_to_token(token) or ""
            for token in ids
        ]

    def decode(self, ids: Sequence[int]) -> str:
        return self._backend.decode(list(ids), skip_special_tokens=False)

    @property
    def settings(self) -> dict[str, Any]:
        """Its part of a `tokenizer_config.json`. `RobertaTokenizer` would drop a normaliser."""
        return {"tokenizer_class": "PreTrainedTokenizerFast", **self.special_tokens}

    def files(self, cleaning: list[dict[str, Any]]) -> dict[str, str]:
        return {"tokenizer.json": self.exported_source(cleaning) if cleaning else self.source}

    def exported_source(self, cleaning: list[dict[str, Any]]) -> str:
        """A `tokenizer.json` that runs `exported_steps` first, so that it takes raw posts."""
        self._backend.no_truncation()
        spec = _normalising_first(json.loads(self._backend.to_str()), cleaning)
        # Cleaning leaves no run of spaces, and would turn a token for one into an empty pattern.
        spec["added_tokens"] = [
            token
            for token in spec["added_tokens"]
            if token["content"].strip() or token["content"] not in spec["model"]["vocab"]
        ]
        # Otherwise the text around a `<mask>` is cleaned in pieces, and loses its spaces. But plain
        # words would spell `<s>` as `s`, and every such letter would be taken for that token.
        normalized = not self._has_plain_words
        for token in spec["added_tokens"]:
            token["normalized"] = normalized
        source = json.dumps(spec)
        # These steps stay in a model's own tokenizer, so a stored one may hold them too.
        for pattern in (step["pattern"]["Regex"] for step in plain_words.STEPS):
            source = source.replace(json.dumps(pattern), json.dumps(without_flag_or_keep(pattern)))
        return source


def is_bertweets(folder: Path) -> bool:
    return (folder / "bpe.codes").exists()


def _token_spans(cues: list[Cue], encoding: tokenizers.Encoding) -> list[tuple[Kind, int, int]]:
    """For each cue that truncation left, the span of tokens that overlap its characters."""
    if not cues:
        return []
    sequence = encoding.sequence_ids
    if 0 not in sequence:
        return []
    last = sequence.index(0)
    stop = last + sequence.count(0)
    starts, ends = zip(*encoding.offsets, strict=True)
    spans = []
    for cue in cues:
        first = bisect.bisect_right(ends, cue.start, last, stop)
        last = bisect.bisect_left(starts, cue.end, first, stop)
        if first < last:
            spans.append((cue.kind, first, last))
    return spans


def _normalising_first(spec: dict[str, Any], steps: list[dict[str, Any]]) -> dict[str, Any]:
    original = [spec["normalizer"]] if spec["normalizer"] else []
    return spec | {"normalizer": {"type": "Sequence", "normalizers": [*steps, *original]}}


def _without_cleaning(spec: dict[str, Any]) -> dict[str, Any]:
    """Takes `exported_steps` back out of a saved tokenizer, or posts would be cleaned twice."""
    steps = (spec.get("normalizer") or {}).get("normalizers", [])
    ours = exported_steps()
    if steps[:1] == ours[:1] and ours[-1] in steps:
        original = steps[steps.index(ours[-1]) + 1 :]
        if ours[0] in original:  # past a prompt
            original = original[original.index(ours[0]) + 1 :]
        spec["normalizer"] = {"type": "Sequence", "normalizers": original} if original else None
    return spec


@functools.lru_cache(maxsize=2)  # a worker gets the same tokenizer with every chunk
def _parse(source: str) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer.from_str(source)
    backend.no_padding()
    backend.encode_special_tokens = True
    if isinstance(backend.model, tokenizers.models.Unigram):
        _split_typed_specials(backend)
    return backend


def _split_typed_specials(backend: tokenizers.Tokenizer) -> None:
    """SentencePiece lists `<s>` among its ordinary pieces, so a typed one must be cut in two."""
    opening = tokenizers.Regex("<(?=(?:/?s|pad|unk|mask|cls|sep|eo[dp]|extra_id_\\d+)>)")
    split = tokenizers.pre_tokenizers.Split(opening, "isolated")
    steps = [backend.pre_tokenizer, split] if backend.pre_tokenizer else [split]
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(steps)

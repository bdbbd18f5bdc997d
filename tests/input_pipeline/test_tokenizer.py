import json

import numpy as np
import pytest
import tokenizers
import transformers
from hypothesis import given
from hypothesis import strategies as st

from pragmax.input_pipeline.text.by_word import encode_by_word
from pragmax.input_pipeline.text.cues import Kind
from pragmax.input_pipeline.text.normalize import normalize
from pragmax.input_pipeline.text.tokenizer import Tokenizer
from pragmax.train.model_io.hub import find_model

import samples

REAL = ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "google-bert/bert-base-uncased"]


def cue_texts(tokenizer, posts):
    numbers = range(1, posts.cues.max() + 1)
    return [tokenizer.decode(posts.tokens[posts.cues == n].tolist()).strip() for n in numbers]


def test_a_cue_is_all_the_tokens_of_its_characters(tokenizer):
    posts = samples.encode(tokenizer, ["👨‍👩‍👧 tea #Café and🇫🇷🇩🇪"])
    assert cue_texts(tokenizer, posts) == ["👨‍👩‍👧", "#Café", "🇫🇷", "🇩🇪"]
    assert [posts.kinds[posts.cues == n][0] for n in (1, 2)] == [Kind.EMOJI, Kind.HASHTAG]
    assert posts.longest_cues.tolist() == [len("👨‍👩‍👧".encode())]


def test_a_lone_space_token_is_in_no_cue(tokenizer):
    posts = samples.encode(tokenizer, ["tea 😂"])
    space = tokenizer.spellings(posts.tokens.tolist()).index("Ġ")
    assert posts.kinds[space:].tolist() == [Kind.PLAIN, *[Kind.EMOJI] * 4, Kind.SPECIAL]


def test_a_cue_cut_by_truncation_leaves_the_special_tokens_alone(tokenizer):
    posts, truncated = tokenizer.encode(["#" + "x" * 200, "tea"], 10)
    assert posts.kinds[:10].tolist() == [Kind.SPECIAL, *[Kind.HASHTAG] * 8, Kind.SPECIAL]
    assert truncated.tolist() == [True, False]


WORDS = ["tea", "Tea's", "#Café", "#a,#b", "😂", "👩‍🚒", "(#x)", "<mask>", "...", "é" * 40, " "]


@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=12), min_size=1), st.integers(8, 64))
def test_tokenising_by_word_gives_the_same_posts(tokenizer, words_by_post, max_length):
    texts = [normalize(" ".join(words)) for words in words_by_post]
    assert tokenizer.splits_at_spaces
    ours, ours_cut = encode_by_word(tokenizer, texts, max_length)
    theirs, theirs_cut = tokenizer.encode(texts, max_length)
    np.testing.assert_equal((vars(ours), ours_cut), (vars(theirs), theirs_cut))


def test_a_tokenizer_is_known_by_what_it_does(tokenizer):
    again = Tokenizer(samples.tiny_tokenizer().to_str(pretty=True))
    other = Tokenizer(samples.tiny_tokenizer(vocab_size=300).to_str())
    assert again.fingerprint == tokenizer.fingerprint != other.fingerprint


def test_a_folder_with_only_a_vocabulary_and_merges_is_read(tmp_path, tokenizer):
    samples.tiny_tokenizer().model.save(str(tmp_path))
    transformers.RobertaConfig().save_pretrained(tmp_path)
    assert Tokenizer.load(tmp_path).fingerprint == tokenizer.fingerprint


@pytest.mark.real
@pytest.mark.parametrize("name", REAL)
def test_typed_special_tokens_are_ordinary_text(name):
    tokenizer = Tokenizer.load(find_model(name, weights=False))
    posts = samples.encode(tokenizer, ["a <mask> b</s> <pad> <s> [MASK] [SEP]"])
    inside = tokenizer.spellings(posts.tokens[1:-1].tolist())
    assert not set(inside) & set(tokenizer.special_tokens.values())
    assert np.all(posts.kinds[1:-1] == Kind.PLAIN)


@pytest.mark.real
@pytest.mark.parametrize("name", REAL)
def test_pairs_are_tokenised_as_transformers_does(name):
    folder = find_model(name, weights=False)
    text, topic = "Crème brûlée at #midnight, " * 6, "late food"
    theirs = transformers.AutoTokenizer.from_pretrained(folder)(
        text.strip(), topic, truncation=True, max_length=30, return_token_type_ids=True
    )
    posts, _ = Tokenizer.load(folder).encode([text.strip()], 30, [topic], mark_cues=False)
    assert posts.tokens.tolist() == theirs["input_ids"]
    assert posts.first_lengths.tolist() == [theirs["token_type_ids"].count(0)]


def byte_level(folder, *, plain=False):
    tokenizer = samples.tiny_tokenizer()
    if plain:
        tokenizer.post_processor = tokenizers.processors.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    transformers.RobertaConfig().save_pretrained(folder)


def word_piece(folder):
    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "The",
        "the",
        "bus",
        "it",
        "Crème",
        "creme",
    ]
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    transformers.BertConfig().save_pretrained(folder)


@pytest.mark.parametrize(
    ("save", "settings"),
    [
        (byte_level, {"add_prefix_space": True}),
        (word_piece, {"do_lower_case": True}),
        (lambda folder: byte_level(folder, plain=True), None),
    ],
)
def test_a_folder_is_tokenised_as_transformers_would_and_not_as_its_file_says(
    tmp_path, save, settings
):
    save(tmp_path)
    if settings:
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)("The bus")["input_ids"]
    assert (
        tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode("The bus").ids
        != theirs
    )
    assert samples.encode(Tokenizer.load(tmp_path), ["The bus"]).tokens.tolist() == theirs

"""Quick ways of predicting give the answers of the plain way."""

import dataclasses
import pickle
from operator import eq, ge

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from hypothesis import strategies
from jax._src.cudnn import fused_attention_stablehlo

from pragmax.flax_models import attention
from pragmax.flax_models.dropout import Dropout
from pragmax.flax_models.heads import HeadKind
from pragmax.input_pipeline.labelled.examples import Example
from pragmax.input_pipeline.text import chunks
from pragmax.input_pipeline.text.normalize import CLEANING, hiding, normalize
from pragmax.input_pipeline.text.prompts import Prompt
from pragmax.input_pipeline.text.text_encoder import TextEncoder
from pragmax.input_pipeline.text.tokenizer import Tokenizer
from pragmax.tools.actions import predicting
from pragmax.train.evaluation.calibration import Calibration
from pragmax.train.hardware.devices import INT8_UNITS, cpu_features
from pragmax.train.hardware.fused_attention import wins_trial
from pragmax.train.inference import arithmetic, fast, int8
from pragmax.train.inference.batch_inference import micro_batches
from pragmax.train.inference.int8 import Int8Model
from pragmax.train.inference.predictor import Predictor
from pragmax.train.model_inputs import packed_inputs
from pragmax.train.model_io.folder import ModelFolder
from pragmax.train.model_io.metadata import HeadSpec
from pragmax.train.model_io.weights_file import open_weights, write_weights
from pragmax.train.onnx.runtimes import ONNX_RUNTIME, OPENVINO

import samples

PIECES = [*samples.FILLER[:5], " ", "  ", "\n", "'s", "É", "́", "😊", "#fedup", "<mask>", "中", "1."]


@pytest.fixture(scope="module")
def word_pieces():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(unk_token="<unk>"))
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    trainer = tokenizers.trainers.WordPieceTrainer(special_tokens=samples.SPECIALS)
    tokenizer.train_from_iterator([" ".join(PIECES)], trainer)
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("</s>", 2), ("<s>", 0))
    return Tokenizer(tokenizer.to_str())


def token_lists(posts):
    spans = zip(posts.starts, posts.starts + posts.lengths, strict=True)
    return [posts.tokens[start:end].tolist() for start, end in spans]


@pytest.mark.parametrize("prompt", [Prompt(), Prompt(" ", opening="a {mask}."), Prompt("tea: ")])
@hypothesis.settings(max_examples=40)
@hypothesis.given(
    texts=strategies.lists(
        strategies.lists(strategies.sampled_from(PIECES), max_size=20).map("".join), min_size=1
    )
)
def test_looking_words_up_gives_the_tokenizers_own_tokens(tokenizer, word_pieces, prompt, texts):
    cleaned = [hiding(("#fedup",))(normalize(text)) for text in texts]
    for own in (tokenizer, word_pieces):
        assert own.splits_at_spaces
        expected, cut = prompt.apply(own).encode(cleaned, 16, mark_cues=False)
        found, count = TextEncoder(own, prompt, 16, CLEANING, ("#fedup",)).encode(texts, None)
        assert (token_lists(found), count) == (token_lists(expected), cut.sum())


def test_a_typed_mask_is_still_text_in_a_worker(tokenizer):
    assert tokenizer.ids_of("<mask>") == pickle.loads(pickle.dumps(tokenizer)).ids_of("<mask>")


def test_short_posts_get_short_rows_and_every_post_one_place(tokenizer):
    posts = samples.encode(tokenizer, ["a bus"] * 2000 + ["tea " * 100] * 3, max_length=128)
    batches = list(micro_batches(posts, 1, 2048))
    assert sorted(np.concatenate([places for _, places in batches])) == list(range(2003))
    assert [batch.tokens.shape[-1] for batch, _ in batches].count(128) == 1


def test_workers_keep_the_order_and_the_empty_rows(pragmax, classifier, tmp_path, monkeypatch):
    texts = [text if n % 7 else " " for n, (text, _) in enumerate(samples.labelled_posts(300, 3))]
    table = samples.write_csv(tmp_path / "a.csv", [("id", "text"), *enumerate(texts)])
    monkeypatch.setattr("pragmax.train.inference.batch_inference._MAX_POSTS", 40)
    monkeypatch.setattr(predicting, "workers_for", lambda _: 2)
    pragmax("predict", classifier, table, "--out", tmp_path / "out.csv")
    predictor = Predictor(ModelFolder.open(str(classifier)))
    logits = predictor.on_examples([Example(text, ()) for text in texts if text.strip()])
    rows = samples.read_csv(tmp_path / "out.csv")
    assert [bool(row["prediction"]) for row in rows] == [bool(text.strip()) for text in texts]
    found = [float(row["p_glad"]) for row in rows if row["prediction"]]
    assert found == pytest.approx(predictor.calibration.probabilities(logits)[:, 1], abs=1e-5)


def test_reading_stays_only_a_few_chunks_ahead(classifier):
    read, chunk = [], chunks.Chunk(["a lovely day"])
    source = (read.append(number) or chunk for number in range(1000))
    next(Predictor(ModelFolder.open(str(classifier))).stream(source))
    assert 1 < len(read) < 5


def test_stored_weights_are_mapped_and_open_in_the_library(tmp_path):
    arrays = {"a.odd": np.arange(3.0), "b": np.arange(32.0).reshape(4, 8).T}
    write_weights(tmp_path / "w", arrays, {"format": "pt"})
    for name, stored in safetensors.numpy.load_file(tmp_path / "w").items():
        np.testing.assert_array_equal(stored, arrays[name])
    with open_weights(tmp_path / "w", mapped=True) as opened:
        view = opened.read("b")
    assert not view.flags.writeable
    assert jax.device_put(view, jax.devices("cpu")[0]).unsafe_buffer_pointer() == view.ctypes.data


@pytest.fixture(scope="module")
def exact(classifier):
    return Predictor(ModelFolder.open(str(classifier)))


def encoded(predictor, count, seed=4):
    texts = [text for text, _ in samples.labelled_posts(count, seed)]
    return chunks.encode_chunk(predictor.encoders, chunks.Chunk(texts)).posts


@pytest.mark.parametrize("runtime", [ONNX_RUNTIME, OPENVINO])
def test_int8_is_near_float32_whatever_a_posts_neighbours(exact, runtime):
    (posts,) = encoded(exact, 200)
    backend = Int8Model(exact.parts[0].model, 3, encoded(exact, 60, 9)[0]).backend(runtime)
    expected, found = exact.start([posts])(), backend.start(posts)()
    assert 0 < np.abs(found - expected).mean() < 0.03 * expected.std()
    alone = backend.start(posts.take(np.arange(5, 9)))()
    np.testing.assert_allclose(alone, found[5:9], atol=0.01 * expected.std())


@pytest.mark.skipif(not cpu_features() & INT8_UNITS, reason="this processor has no VNNI")
def test_int8_uses_the_last_bit_of_its_weights_only_with_vnni(exact, monkeypatch):
    (posts,), model = encoded(exact, 200), Int8Model(exact.parts[0].model, 3, encoded(exact, 60)[0])
    largest, usual = [], int8.open_graph

    def opened(runtime, graph):
        weights = (it for it in graph.used_constants.values() if it.dtype == np.int8)
        largest.append(max(np.abs(it).max() for it in weights))
        return usual(runtime, graph)

    monkeypatch.setattr(int8, "open_graph", opened)
    expected = exact.start([posts])()
    for features in (cpu_features(), {"avx2"}):
        monkeypatch.setattr(int8, "cpu_features", lambda features=features: features)
        found = model.backend(ONNX_RUNTIME).start(posts)()
        assert np.abs(found - expected).mean() < 0.03 * expected.std()
    assert largest == [127, 63]


@dataclasses.dataclass
class Noisy:
    part: object
    spread: float

    def start(self, posts):
        logits = self.part.start(posts)()
        return lambda: logits + np.random.default_rng(0).normal(0, self.spread, logits.shape)


@pytest.mark.parametrize("multi_label", [False, True])
def test_redoing_close_calls_keeps_99_percent_of_the_answers(multi_label):
    rng, calibration = np.random.default_rng(0), Calibration(multi_label, 2.0, (0.3, 0.4, 0.5))
    expected = rng.normal(0, 2, (50_000, 3))
    found = expected + rng.normal(0, 0.2, expected.shape)
    margin = fast.least_margin(calibration, expected[:256], found[:256])
    is_close = calibration.margins(found, found).min(axis=1) <= margin
    before, after = (calibration.chosen(calibration.probabilities(it)) for it in (expected, found))
    changed = (before != after).any(axis=1)
    assert changed.mean() > 0.03
    assert (changed & ~is_close).mean() < 0.01
    assert is_close.mean() < 0.35


def test_close_calls_get_the_answers_of_float32_and_the_others_are_left(exact):
    posts = encoded(exact, 1000)
    expected = exact.start(posts)()
    noisy = [Noisy(exact.parts[0], 0.8 * expected.std())]
    rough = exact.start(posts, noisy)()
    margin = fast.least_margin(exact.calibration, expected[:256], rough[:256])
    found = fast.FastPredictor(exact, "noise", noisy, margin).start(posts)()
    right, before, after = (it.argmax(axis=1) for it in (expected, rough, found))
    assert np.mean(before != right) > 0.03
    assert np.mean(after != right) < 0.01
    assert (found == rough).all(axis=1).mean() > 0.3


def test_a_default_goes_back_to_float32_at_the_first_changed_label(exact):
    posts = encoded(exact, 300)  # of which two are checked
    noisy = [Noisy(exact.parts[0], 50)]
    lenient, strict = (fast.FastPredictor(exact, "noise", noisy, 0, it) for it in (False, True))
    lenient.start(posts)()
    np.testing.assert_array_equal(strict.start(posts)(), exact.start(posts)())
    assert ["stopped" in quick.summary for quick in (lenient, strict)] == [False, True]


@pytest.mark.parametrize(("spread", "stops"), [(0.001, False), (0.05, True)])
def test_a_default_goes_back_to_float32_if_errors_grow_before_a_label_changes(exact, spread, stops):
    posts = encoded(exact, 3000)
    quick = fast.FastPredictor(exact, "noise", [Noisy(exact.parts[0], spread)], 0.02, strict=True)
    found, expected = quick.start(posts)(), exact.start(posts)()
    assert quick.changed == 0
    assert ("stopped" in quick.summary, np.array_equal(found, expected)) == (stops, stops)


def test_fast_goes_back_to_float32_if_later_answers_drift(exact):
    posts = encoded(exact, 3000)
    quick = fast.FastPredictor(exact, "noise", [Noisy(exact.parts[0], 50)], margin=0)
    expected = exact.start(posts)()
    assert (quick.start(posts)().argmax(axis=1) != expected.argmax(axis=1)).mean() > 0.2
    np.testing.assert_array_equal(quick.start(posts)(), expected)
    assert "changed too many labels" in quick.summary


def test_predict_fast_takes_the_quickest_arithmetic_and_keeps_the_labels(
    pragmax, refusal, classifier, tmp_path, monkeypatch
):
    table = samples.write_csv(tmp_path / "a.csv", [("text", "x"), *samples.labelled_posts(2100, 6)])
    clock = iter([0, 9, *range(10, 100)])  # by which float32 is the slowest
    monkeypatch.setattr(arithmetic, "perf_counter", lambda: next(clock))
    said = pragmax("predict", classifier, table, "--out", tmp_path / "fast.csv", "--fast").err
    pragmax("predict", classifier, table, "--out", tmp_path / "plain.csv")
    assert "the quickest is float32" not in said
    assert "had the same label as in float32" in said
    quick, plain = (samples.read_csv(tmp_path / name) for name in ("fast.csv", "plain.csv"))
    same = [a["prediction"] == b["prediction"] for a, b in zip(quick, plain, strict=True)]
    assert np.mean(same) >= 0.99
    for precision in ("bfloat16", "float32"):
        assert "leave out" in refusal(
            "predict", classifier, table, "--fast", "--precision", precision
        )


@pytest.fixture
def fusing(tiny, tokenizer):
    model = ModelFolder.open(str(tiny)).load_with_head(
        HeadSpec(HeadKind.CLASSIFIER, ("a", "b")), "bfloat16", 0
    )
    model.fused_attention = True
    batch = samples.pack_whole(samples.encode(tokenizer, ["a bus", "tea", "the grey cat"]))
    return model, batch


def test_with_fused_attention_no_post_sees_its_neighbour(fusing, monkeypatch):
    """Without a GPU, XLA's version of the same function takes the place of cuDNN's."""
    if jax.default_backend() == "cpu":
        usual = jax.nn.dot_product_attention
        monkeypatch.setattr(jax.nn, "dot_product_attention", lambda *given, **_: usual(*given))
    model, batch = fusing
    query, key, value = jax.random.normal(jax.random.key(0), (3, 1, 64, 2, 16), jnp.bfloat16)
    plain = packed_inputs(batch, batch.tokens)
    fused = dataclasses.replace(plain, fused_attention=model.fused_attention)
    other = jnp.where(batch.places[..., None, None] == 1, value, 9)
    first, changed, expected = (
        np.float32(attention.attend(query, key, values, inputs, Dropout(), 0))
        for values, inputs in ((value, fused), (other, fused), (value, plain))
    )
    np.testing.assert_array_equal(first[batch.places == 1], changed[batch.places == 1])
    np.testing.assert_allclose(first, expected, atol=0.05)


def test_a_gpus_layout_of_attention_changes_no_value_and_no_gradient(fusing, monkeypatch):
    _, batch = fusing
    operands = jax.random.normal(jax.random.key(0), (3, 1, 64, 2, 16), jnp.bfloat16)

    def total(operands):
        attended = attention.attend(*operands, packed_inputs(batch, batch.tokens), Dropout(), 0)
        return (attended * jnp.arange(32)).sum(), attended

    def by(branch):
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda it, **ways: ways[branch](it))
        return [np.float32(it) for it in jax.grad(total, has_aux=True)(operands)]

    np.testing.assert_equal(by("cuda"), by("default"))


def test_the_step_lowers_for_cuda_with_the_fused_kernel(fusing, monkeypatch):
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91_000)
    for name, has in (("check_compute_capability", ge), ("is_cuda_compute_capability_equal", eq)):
        monkeypatch.setattr(fused_attention_stablehlo, name, lambda it, has=has: has(9, float(it)))
    model, batch = fusing

    def lowered(dropout):
        def loss(model):
            return model(packed_inputs(batch, batch.tokens), batch.post_starts, dropout).sum()

        return jax.jit(jax.grad(loss)).trace(model).lower(lowering_platforms=("cuda",)).as_text()

    text = lowered(Dropout())
    assert "__cudnn$fmhaScaleBiasSoftmax" in text
    assert "__cudnn$fmhaScaleBiasSoftmaxBackward" in text
    assert "cudnn" not in lowered(Dropout(batch.random_bits(jax.random.key(0), 1)[0]))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU may have the kernel")
def test_a_device_without_the_kernel_keeps_plain_attention():
    assert not wins_trial(1, 8, jnp.dtype("bfloat16"))


@pytest.mark.parametrize("fault", [None, "missing", "wrong"])
def test_a_kernel_is_used_only_if_its_gradient_works_too(monkeypatch, fault):
    @jax.custom_vjp
    def spoilt(x):
        return x

    def backward(_, gradient):
        if fault == "missing":
            raise NotImplementedError
        return (2 * gradient if fault else gradient,)

    spoilt.defvjp(lambda x: (x, None), backward)
    usual, clock = jax.nn.dot_product_attention, iter([[1], [2]])
    monkeypatch.setattr(jax.nn, "dot_product_attention", lambda *it, **_: spoilt(usual(*it)))
    monkeypatch.setattr("timeit.repeat", lambda *_, **__: next(clock))
    assert wins_trial.__wrapped__(1, 8, jnp.dtype("float32")) == (fault is None)

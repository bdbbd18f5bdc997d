import dataclasses
import functools
import math
import re
import types

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
import transformers

from pragmax.configs.loader import load_stages
from pragmax.flax_models.convert import to_pytorch
from pragmax.flax_models.heads import HeadKind
from pragmax.input_pipeline.masking import CUE_KINDS
from pragmax.input_pipeline.packing import Packer, Shape
from pragmax.input_pipeline.posts import Dataset
from pragmax.train.config import TrainConfig
from pragmax.train.hardware.devices import Devices, best_precision
from pragmax.train.hardware.sharding import Sharding
from pragmax.train.model_io.folder import ModelFolder
from pragmax.train.model_io.metadata import HeadSpec
from pragmax.train.objectives.classification import Classification
from pragmax.train.objectives.joint import Joint
from pragmax.train.objectives.masked_tokens import MaskedTokens
from pragmax.train.objectives.objective import LossInputs
from pragmax.train.objectives.registry import classification_of
from pragmax.train.objectives.surrogate import Surrogate
from pragmax.train.optimizer import LossScale, make_optimizer
from pragmax.train.step import TrainStep

import samples

KEY = jax.random.key(5)
LABELS = ("a", "b", "c")
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
SETTINGS = {"data.path": "unused", "learning_rate": 3e-3, "weight_decay": 0.1, "clip_norm": 0.5}
TRAIN_CONFIG = TrainConfig.from_settings(load_stages("pm", SETTINGS)[""])


class TwoTerms(MaskedTokens):
    """A second term, with a count that differs from micro-batch to micro-batch."""

    def counts(self, inputs):
        return {**super().counts(inputs), "even": self.even(inputs).sum()}

    def loss_sums(self, logits, inputs):
        squares = jnp.sum(logits.mean(axis=-1) ** 2, where=self.even(inputs))
        return {**super().loss_sums(logits, inputs), "even": 50 * squares}

    def even(self, inputs):
        return inputs.loss_mask & (inputs.targets % 2 == 0)


def objective_named(name, tokenizer):
    if name == "joint":
        return Joint(objective_named("masked", tokenizer), 0.3, 0.1, 0.6, 0.3, group_size=6)
    masked = {"masked": MaskedTokens, "two_terms": TwoTerms}.get(name)
    if masked:
        return masked(CUE_KINDS["both"], tokenizer.mask_id, tokenizer.vocab_size)
    return Classification(LABELS)


def some_posts(tokenizer, count=24, seed=0):
    posts = samples.encode(tokenizer, samples.raw_posts(count, seed))
    return dataclasses.replace(posts, labels=np.arange(count) % 3)


def first(count):
    return Devices.of(jax.devices("cpu" if count > 1 else None)[:count])


def start(path, objective, devices=1, dtype="float32", labels=LABELS, switches=False):
    labels = () if objective.head is HeadKind.MASKED_TOKENS else labels
    head = HeadSpec(objective.head, labels)
    model = ModelFolder.open(str(path)).load_with_head(head, dtype, seed=0)
    model.encoder.recompute = fsdp = switches
    softmax = model.head.output_matrix if switches else None
    train_step = TrainStep(
        model, objective, make_optimizer(TRAIN_CONFIG, 20), Sharding(first(devices), fsdp, softmax)
    )
    return train_step, train_step.initial_state(model)


def pack(posts, objective, rows=24, devices=1):
    shapes = (Shape(rows, rows * 32),)
    batches = Packer(shapes, 64, devices, objective.max_predictions, objective.group).pack(posts)
    return jax.device_put(batches, first(devices).by_shard)


def assert_close(ours, theirs, tolerance):
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=tolerance), ours, theirs
    )


@pytest.mark.parametrize("name", ["masked", "classifier", "two_terms"])
def test_packing_accumulation_and_the_mesh_change_neither_loss_nor_gradient(tiny, tokenizer, name):
    objective, posts = objective_named(name, tokenizer), some_posts(tokenizer)
    train_step, state = start(tiny, objective)
    whole = train_step.gradient(state, pack(posts, objective), KEY)

    alone = Packer((Shape(1, 64),), 64, 1, objective.max_predictions)
    unpacked = [alone.pack(posts.take([n]), first_place=n)[0] for n in range(len(posts))]
    accumulated = pack(posts, objective, rows=3)
    assert len(unpacked) > 3 * len(accumulated) > 6
    assert_close(train_step.gradient(state, unpacked, KEY), whole, 5e-6)
    assert_close(train_step.gradient(state, accumulated, KEY), whole, 5e-6)

    sharded, sharded_state = start(tiny, objective, devices=8)
    batches = pack(posts, objective, rows=1, devices=8)
    assert len(batches[0].tokens.devices()) == 8
    assert_close(sharded.gradient(sharded_state, batches, KEY), whole, 5e-6)

    split, split_state = start(tiny, objective, devices=8, switches=True)
    assert_close(split.gradient(split_state, batches, KEY), whole, 5e-6)
    for arrays in (split_state.params, split_state.optimizer):
        matrices = [array for array in jax.tree.leaves(arrays) if array.ndim > 1]
        assert all(8 * it.addressable_data(0).size == it.size for it in matrices)

    redrawn, _ = train_step.gradient(state, pack(posts, objective), jax.random.key(6))
    assert abs(redrawn - whole[0]) > 1e-3, "masks and dropout are on"


def test_the_contrast_of_posts_is_the_same_in_micro_batches_on_several_devices(tiny, tokenizer):
    objective, posts = objective_named("joint", tokenizer), some_posts(tokenizer)
    train_step, state = start(tiny, objective)
    whole = train_step.gradient(state, pack(posts, objective), KEY)
    sharded, sharded_state = start(tiny, objective, devices=2)
    batches = pack(posts, objective, rows=5, devices=2)
    assert len(batches) > 1
    assert_close(sharded.gradient(sharded_state, batches, KEY), whole, 5e-6)


def pytorch_inputs(posts, objective, key):
    """The same inputs as ours, padded, with the labels that transformers takes."""
    inputs = samples.padded(posts)
    if objective.head is not HeadKind.MASKED_TOKENS:
        return inputs | {"labels": torch.tensor(posts.labels)}
    batch = jax.tree.map(lambda shards: np.asarray(shards)[0], pack(posts, objective)[0])
    ours = jax.jit(objective.prepare)(batch, jax.random.split(key)[0])
    labels = np.full(batch.tokens.size, -100)
    labels[ours.gather_indices[ours.loss_mask]] = ours.targets[ours.loss_mask]
    fields = {"input_ids": (ours.packed.tokens, 1), "labels": (labels.reshape(-1, 64), -100)}
    for name, (packed, padding) in fields.items():
        rows = [torch.tensor(post).long() for post in samples.by_post(batch, packed)]
        inputs[name] = torch.nn.utils.rnn.pad_sequence(rows, True, padding)
    # transformers counts positions by skipping <pad>, which masking can draw as a random token.
    return inputs | {"position_ids": 2 + torch.arange(posts.lengths.max())[None]}


@pytest.mark.parametrize("name", ["masked", "classifier"])
def test_gradients_and_twenty_adamw_steps_agree_with_pytorch(tmp_path, tokenizer, name):
    objective = objective_named(name, tokenizer)
    head = {
        "auto": transformers.AutoModelForSequenceClassification,
        "id2label": dict(enumerate(LABELS)),
    }
    theirs = samples.save_tiny_model(tmp_path, **NO_DROPOUT, **head if name == "classifier" else {})
    theirs.roberta.embeddings.word_embeddings.padding_idx = None
    train_step, state = start(tmp_path, objective)
    named = dict(theirs.named_parameters())
    exempt = [key for key in named if "bias" in key or "norm" in key.lower()]
    groups = [
        {"params": [named[key] for key in named if key not in exempt], "weight_decay": 0.1},
        {"params": [named[key] for key in exempt], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=3e-3, eps=1e-6)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 2, 20)
    before, norms = to_pytorch(train_step.model(state)), []
    before = jax.tree.map(np.copy, before)

    for step in range(20):
        posts, key = some_posts(tokenizer, 8, seed=step), jax.random.key(step)
        loss = theirs(**pytorch_inputs(posts, objective, key)).loss
        optimizer.zero_grad()
        loss.backward()
        if step == 0:
            _, gradient = train_step.gradient(state, pack(posts, objective), key)
            ours = to_pytorch(train_step.model(dataclasses.replace(state, params=gradient)))
            assert_close(ours, {key: value.grad.numpy() for key, value in named.items()}, 2e-6)
        norms.append(torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5).item())
        optimizer.step()
        schedule.step()
        state, report = train_step.step(state, pack(posts, objective), key)
        assert report[:2] == pytest.approx((loss.item(), norms[-1]), rel=1e-4)

    after = to_pytorch(train_step.model(state))
    assert_close(after, {key: value.detach().numpy() for key, value in named.items()}, 1e-4)
    assert max(norms) > 0.5, "clipping was exercised"
    assert max(np.abs(after[key] - before[key]).max() for key in after) > 1e-2


@pytest.mark.parametrize(
    ("dtype", "tolerance", "devices"), [("bfloat16", 0.03, 2), ("float16", 0.004, 1)]
)
def test_gradients_in_half_precision_stay_near_pytorchs(
    tmp_path, tokenizer, dtype, tolerance, devices
):
    objective, posts = objective_named("masked", tokenizer), some_posts(tokenizer)
    theirs = samples.save_tiny_model(tmp_path, **NO_DROPOUT)
    theirs.roberta.embeddings.word_embeddings.padding_idx = None
    theirs(**pytorch_inputs(posts, objective, KEY)).loss.backward()
    expected = {name: value.grad.numpy() for name, value in theirs.named_parameters()}

    train_step, state = start(tmp_path, objective, devices, dtype)
    _, gradient = train_step.gradient(state, pack(posts, objective, devices=devices), KEY)
    ours = to_pytorch(train_step.model(dataclasses.replace(state, params=gradient)))
    scale = 2**15 if dtype == "float16" else 1
    error = optax.tree.norm({name: ours[name] / scale - expected[name] for name in ours})
    assert 1e-5 < error / optax.tree.norm(expected) < tolerance


@pytest.mark.parametrize("name", ["masked", "classifier"])
def test_a_batch_of_padding_has_no_loss_and_no_gradient(tiny, tokenizer, name):
    objective = objective_named(name, tokenizer)
    train_step, state = start(tiny, objective)
    (batch,) = Packer((Shape(24, 768),), 64, 2, objective.max_predictions).pack(
        some_posts(tokenizer, 1)
    )
    padding = jax.tree.map(lambda shards: shards[1:], batch)
    loss, gradient = train_step.gradient(state, [padding], KEY)
    assert (loss, optax.tree.norm(gradient)) == (0, 0)


@pytest.mark.parametrize("several", [False, True])
def test_class_weights_and_the_focal_loss_agree_with_pytorch(tokenizer, several):
    posts = dataclasses.replace(some_posts(tokenizer, 6), labels=np.array([0, 0, 0, 1, 1, 2]))
    sets = ((0,), (0, 1), (2,)) if several else ()
    dataset = Dataset("", posts, posts, posts, LABELS, 64, 64, "", label_sets=sets)
    inputs = LossInputs(None, None, posts.labels, np.arange(6) < 5)
    logits = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))
    if several:
        truth = torch.tensor([[1.0, 0, 0], [1, 1, 0], [0, 0, 1]])[posts.labels]
        loss = functools.partial(
            torch.nn.functional.binary_cross_entropy_with_logits, logits, truth, reduction="none"
        )
        weighted = loss(pos_weight=torch.tensor([1 / 5, 4 / 2, 5 / 1]))
    else:
        loss = functools.partial(
            torch.nn.functional.cross_entropy, logits, torch.tensor(posts.labels), reduction="none"
        )
        weighted = loss(weight=torch.tensor([2 / 3, 2 / 2, 2 / 1]))
    for weights, gamma, losses in [
        (False, 0, loss()),
        (True, 2, weighted * (1 - (-loss()).exp()) ** 2),
    ]:
        train_config = samples.train_config(class_weights=weights, focal_gamma=gamma)
        ours = classification_of(train_config, dataset).loss_sums(logits.numpy(), inputs)
        assert ours["cross_entropy"] == pytest.approx(5 * losses[:5].mean().item(), rel=1e-5)


def test_posts_with_nothing_to_mask_have_a_finite_loss(tiny, tokenizer):
    objective = objective_named("masked", tokenizer)
    train_step, state = start(tiny, objective)
    _, report = train_step.step(state, pack(samples.encode(tokenizer, ["", ""]), objective), KEY)
    assert report[:2] == (0, 0)


def test_an_overflow_in_float16_skips_the_step_and_is_counted(tiny, tokenizer):
    objective = objective_named("masked", tokenizer)
    batches = pack(some_posts(tokenizer), objective)
    exact, exact_state = start(tiny, objective)
    _, expected = exact.step(exact_state, batches, KEY)
    train_step, state = start(tiny, objective, dtype="float16")
    state, report = train_step.step(state, batches, KEY)
    assert tuple(report) == pytest.approx(tuple(map(float, expected)), rel=0.01)

    before = jax.tree.map(np.array, (state.params, state.optimizer))
    scale = dataclasses.replace(state.loss_scale, factor=state.loss_scale.factor * 2**9)
    state, _ = train_step.step(dataclasses.replace(state, loss_scale=scale), batches, KEY)
    assert_close((state.params, state.optimizer), before, 0)
    assert (state.loss_scale.factor, state.loss_scale.skipped_steps) == (2**23, 1)


def test_the_loss_scale_doubles_after_2000_calm_steps():
    def after(steps):
        calm = jax.lax.fori_loop(
            0, steps, lambda _, s: s.after(jnp.bool(True)), LossScale.initial()
        )
        return calm.factor

    assert [after(1999), after(2000), after(4000)] == [2**15, 2**16, 2**17]


@pytest.mark.parametrize(
    ("platform", "capability", "precision"),
    [
        ("cpu", "", "float32"),
        ("tpu", "", "bfloat16"),
        ("gpu", "7.0", "float16"),
        ("gpu", "10.0", "bfloat16"),
    ],
)
def test_precision_is_picked_by_device(platform, capability, precision):
    device = types.SimpleNamespace(platform=platform, compute_capability=capability)
    assert best_precision(device) == precision


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only there does JAX count the FLOPs")
def test_no_work_goes_on_logits_or_last_layer_outputs_that_the_loss_does_not_read(
    tmp_path, tokenizer
):
    vocabulary, hidden, inner, positions, slots = 5003, 128, 512, 16 * 64, 200
    samples.save_tiny_model(
        tmp_path, vocab_size=vocabulary, hidden_size=hidden, intermediate_size=inner
    )
    objective = objective_named("masked", tokenizer)
    train_step, state = start(tmp_path, objective)
    batches = Packer((Shape(16, slots),), 64, 1, objective.max_predictions).pack(
        some_posts(tokenizer)
    )
    program = jax.jit(train_step.gradient).lower(state, batches, KEY)

    shapes = re.findall(r"tensor<((?:\d+x)+)f32>", program.as_text())
    assert max(math.prod(map(int, shape.split("x")[:-1])) for shape in shapes) == slots * vocabulary

    attending, afterwards = 3 * hidden**2 + 2 * 64 * hidden, hidden**2 + 2 * hidden * inner
    head = hidden * (hidden + vocabulary)
    products = positions * (2 * attending + afterwards) + slots * (afterwards + head)
    assert 1 < program.cost_analysis()["flops"] / (6 * products) < 1.1


def test_the_surrogate_softmax_scores_63000_labels_as_pytorch_does(tiny, tokenizer):
    objective, posts = Surrogate(), some_posts(tokenizer, 8)
    train_step, state = start(tiny, objective, labels=tuple(map(str, range(63_000))))
    model = train_step.model(state)
    logits = torch.tensor(np.array([post[0] for post in samples.outputs_by_post(model, posts)]))
    labels = logits.argsort(descending=True)[range(8), [0, 0, 1, 4, 4, 5, 99, 62_999]]
    batches = pack(dataclasses.replace(posts, labels=labels.numpy()), objective, rows=2)
    loss = torch.nn.functional.cross_entropy(logits, labels).item()
    expected = {"loss": loss, "top1": 2 / 8, "top5": 5 / 8}
    assert train_step.evaluate(model, batches, KEY) == pytest.approx(expected)


@pytest.mark.parametrize("family", ["distilbert", "mpnet", "modernbert"])
def test_a_familys_gradients_agree_with_pytorch(tmp_path, tokenizer, family):
    keys = {
        "distilbert": dict.fromkeys(("dropout", "attention_dropout", "seq_classif_dropout"), 0.0),
        "mpnet": NO_DROPOUT,
        "modernbert": {"classifier_pooling": "mean"},
    }[family]
    auto = transformers.AutoModelForSequenceClassification
    theirs = samples.save_tiny_model(
        tmp_path, family, auto, id2label=dict(enumerate(LABELS)), **keys
    )
    objective, posts = Classification(LABELS), some_posts(tokenizer, 8)
    theirs(**pytorch_inputs(posts, objective, KEY)).loss.backward()
    train_step, state = start(tmp_path, objective)
    _, gradient = train_step.gradient(state, pack(posts, objective), KEY)
    ours = to_pytorch(train_step.model(dataclasses.replace(state, params=gradient)))
    assert_close(
        ours, {name: value.grad.numpy() for name, value in theirs.named_parameters()}, 2e-6
    )

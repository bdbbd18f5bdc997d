"""The joint loss and the closing cues, against PyTorch and in whole runs."""

import jax
import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

from pragmax.flax_models.heads import HeadKind, JointOutputs
from pragmax.input_pipeline.corpus.cache import open_corpus
from pragmax.train.model_io.folder import ModelFolder
from pragmax.train.objectives.joint import Joint
from pragmax.train.objectives.objective import LossInputs
from pragmax.train.objectives.surrogate import ClosingCues

from runs import results


def test_closing_cues_share_the_target_equally():
    logits = torch.randn(3, 5, generator=torch.Generator().manual_seed(0))
    targets = np.array([[4, 1, -1], [2, -1, -1], [0, -1, -1]])
    inputs = LossInputs(None, None, targets, np.array([True, True, False]))
    targets = torch.tensor([[0, 0.5, 0, 0, 0.5], [0, 0, 1, 0, 0]])
    ours = ClosingCues().loss_sums(logits.numpy(), inputs)["cross_entropy"]
    assert ours == pytest.approx(cross_entropy(logits[:2], targets, reduction="sum").item())


def test_the_joint_loss_is_the_weighted_sum_of_its_three_terms():
    torch.manual_seed(0)
    tokens, labels, states = torch.randn(7, 9), torch.randn(7, 3), torch.randn(7, 4)
    masked, cues = torch.randint(9, (7,)), torch.tensor([0, 0, 0, 1, 0, 0, 0])
    groups, loss_mask = np.array([0, 0, 0, 0, 1, 1, -1]), np.arange(7) < 6
    targets = np.concatenate([masked, cues])
    inputs = LossInputs(None, np.arange(14), targets, np.tile(loss_mask, 2), groups)
    joint = Joint(None, 0.3, 0.1, 0.6, temperature=0.3, group_size=4)
    sums = joint.loss_sums(JointOutputs(tokens.numpy(), labels.numpy(), states.numpy()), inputs)

    similarity, contrasts = normalize(states) @ normalize(states).T / 0.3, []
    for post in (0, 1, 2, 4, 5):  # post 3 has no companion, and 6 is padding
        others = [n for n in range(6) if n != post and groups[n] == groups[post]]
        alike = (cues[others] == cues[post]).float()
        contrasts.append(cross_entropy(similarity[post, others], alike / alike.sum()))
    expected = {
        "masking": 0.3 * cross_entropy(tokens[:6], masked[:6]).item(),
        "surrogate": 0.1 * cross_entropy(labels[:6], cues[:6]).item(),
        "contrast": 0.6 * np.mean(contrasts),
    }
    means = jax.tree.map(lambda total, count: float(total / count), sums, joint.counts(inputs))
    assert means == pytest.approx(expected, rel=1e-5)


def test_a_post_keeps_all_its_closing_cues_as_labels_and_none_in_its_text(corpus, tokenizer):
    pooled, closing = (
        open_corpus(corpus, name, tokenizer) for name in ("cue_pred", "closing_pred")
    )
    assert set(pooled.labels) == {"#blessed", "#fedup", "#café", "😊", "😡", "❤"}
    named = {tuple(closing.labels[n] for n in post if n >= 0) for post in closing.train.labels}
    assert named >= {("😡",), ("#fedup",), ("😡", "#fedup")}
    both = closing.train.take(np.flatnonzero(closing.train.labels[:, 1] >= 0))
    assert not both.longest_cues.any()


@pytest.mark.parametrize("config", ["sft:closing", "joint:emoji"])
@pytest.mark.slow
def test_each_learns_and_leaves_a_surrogate_model(pragmax, launch, tmp_path, config):
    pragmax(*launch(config, tmp_path, steps=600))
    run = results(tmp_path)
    assert run["dev"]["top1"] > run["dev_before"]["top1"] + 0.2
    assert ModelFolder.open(str(tmp_path)).metadata.head is HeadKind.SURROGATE

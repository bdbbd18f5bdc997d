"""Keeps the benchmark working. Nothing here asserts a speed."""

import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import transformers

from pragmax.tools.scale.targets import peak_flops
from pragmax.tools.speed import device_checks, stand_ins
from pragmax.tools.speed.cases import CASES, Workload
from pragmax.tools.speed.race import summarise
from pragmax.tools.speed.reference import first_states
from pragmax.tools.speed.torch_backend import TorchBackend

import samples


@pytest.mark.slow
def test_both_sides_run_at_toy_size(pragmax, tiny, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(samples.raw_posts(200)), encoding="utf-8")
    toy = ["--init", tiny, "--batch-size=4", "--turns=2", "--steps-a-turn=1"]
    toy += ["--predicted-posts=20"]
    out = pragmax("speed", tmp_path / "a.txt", "--works", "predict", "--json", "--fast", *toy).out
    result = json.loads(out)
    assert list(result["ways"]) == [
        *("pragmax", "pragmax --fast", "padded to 64", "padded by batch", "sorted"),
        *("ONNX Runtime, float32", "ONNX Runtime, int8", "OpenVINO, float32", "OpenVINO, int8"),
    ]
    assert all(len(way["ratio_by_turn"]) == 2 for way in result["ways"].values())
    assert result["compile_seconds"]["pragmax"] > 0


# Python runs this file as it starts, in the workers too.
BARE_MACHINE = """
import sys
from importlib.machinery import PathFinder
absent = "tensorflow_datasets array_record ml_collections duckdb gcsfs onnx onnxruntime openvino"
absent += " torch" * {hides_pytorch}
absent += " chardet ijson openpyxl xlsxwriter python_calamine pyreadstat pyarrow pandas sklearn"
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in absent.split() else find(name, *rest)
def offline(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        sys.exit(f"{{event}} {{arguments}}")
sys.addaudithook(offline)
"""


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    def make(*, hides_pytorch):
        (tmp_path / "sitecustomize.py").write_text(BARE_MACHINE.format(hides_pytorch=hides_pytorch))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.setenv("JAX_PLATFORMS", "cpu")

    return make


@pytest.mark.slow
def test_the_self_test_needs_no_pytorch_no_network_and_no_table_reader(bare_machine, tmp_path):
    bare_machine(hides_pytorch=True)
    command = [sys.executable, "-m", "pragmax.tools", "speed", "--self-test", "--out=device.json"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "only pragmax was timed" in run.stdout
    assert "[transformers]" not in run.stderr
    report = json.loads((tmp_path / "device.json").read_text())
    assert (report["passed"], report["toy_size"], len(report["checks"])) == (True, True, 5)
    assert report["checks"]["resuming"]["difference"] == 0
    ways = {name: list(race["ways"]) for name, race in report["races"].items()}
    assert ways == {name: ["pragmax"] for name in ("masking", "predict", "surrogate", "finetune32")}


@pytest.mark.slow
def test_the_self_test_says_how_many_times_as_fast_as_pytorch_we_are(
    pragmax, bare_machine, monkeypatch
):
    bare_machine(hides_pytorch=False)
    monkeypatch.setattr(device_checks, "run_checks", lambda *_: {})  # the test above runs them
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    races = json.loads(pragmax("speed", "--self-test").out)["races"]
    assert len(races) == 4
    for race in races.values():
        ours, theirs = (race["ways"][way] for way in ("pragmax", "sorted"))
        assert theirs["ratio"] == pytest.approx(
            ours["posts_per_second"] / theirs["posts_per_second"]
        )


@pytest.mark.parametrize(("limit", "is_timed"), [(math.inf, True), (0, False)])
def test_a_peer_that_compiles_too_long_is_timed_without_its_compiler(
    tiny, tokenizer, monkeypatch, limit, is_timed
):
    monkeypatch.setattr("torch.compile", lambda model, **_: model)
    posts = samples.encode(tokenizer, samples.raw_posts(16))
    case = CASES["masking"]._replace(batch_size=4)
    workload = Workload(
        case, str(tiny), "float32", [], posts, 1, 2, True, compile_limit=limit, matmul_rows=1
    )
    ways = TorchBackend(workload).warm_up()["ways"]
    assert ("sorted" in ways, "sorted, compiled" in ways) == (True, is_timed)


def test_the_self_tests_reference_is_pytorchs_roberta(tiny, tokenizer):
    posts = samples.encode(tokenizer, samples.raw_posts(5))
    encoder = transformers.AutoModel.from_pretrained(tiny).eval()
    expected = encoder(**samples.padded(posts))[0][:, 0].detach()
    np.testing.assert_allclose(first_states(tiny, posts), expected, atol=1e-5)


def test_the_stand_in_has_every_weight_of_a_roberta(tmp_path):
    stand_ins.save_random_model(tmp_path, stand_ins.TOY | {"num_hidden_layers": 2})
    auto = transformers.AutoModelForMaskedLM
    assert not any(auto.from_pretrained(tmp_path, output_loading_info=True)[1].values())


def test_flags_of_the_other_mode_are_refused(refusal):
    assert "--turns would have no effect" in refusal("speed", "--self-test", "--turns=9")
    assert "--out would have no effect" in refusal("speed", "posts.txt", "--out=a.json")
    assert "add --self-test" in refusal("speed")


@pytest.mark.parametrize(
    ("kind", "teraflops"),
    [("NVIDIA H100 80GB HBM3", 989), ("NVIDIA A100-SXM4-40GB", 312), ("NVIDIA L4", 121)],
)
def test_a_card_is_known_by_the_name_that_jax_gives_it(kind, teraflops):
    assert peak_flops(kind) == teraflops * 1e12
    assert peak_flops("NVIDIA L40S") is None


def test_timed_batches_stand_for_all_and_turns_are_even():
    workload = Workload(CASES["masking"], "", "", [], None, 3, 2, compile_peer=False)
    costs = list(range(60, 0, -1))
    turns = [[costs[batch] for batch in batches] for batches in workload.batches_by_turn(costs)]
    assert turns == [[6, 56], [16, 46], [26, 36]]


def test_a_ratio_is_of_totals_with_its_turns_beside_it():
    peer = summarise({"us": [(10, 1.0), (10, 4.0)], "peer": [(10, 4.0), (10, 6.0)]}, 0.1)["peer"]
    assert peer.pop("ratio_by_turn") == pytest.approx([4, 1.5])
    assert peer == pytest.approx({"posts_per_second": 2, "ratio": 2, "matmul_share": 0.2})

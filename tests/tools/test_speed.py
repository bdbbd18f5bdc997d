"""Keeps the benchmark working. Nothing here asserts a speed."""

import json

import pytest

from pragmax.tools.speed.cases import CASES, Workload
from pragmax.tools.speed.race import summarise

import samples


@pytest.mark.slow
def test_both_sides_run_at_toy_size(pragmax, tiny, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(samples.raw_posts(200)), encoding="utf-8")
    toy = ["--init", tiny, "--batch-size=4", "--turns=2", "--steps-a-turn=1"]
    toy += ["--predicted-posts=20"]
    out = pragmax("speed", tmp_path / "a.txt", "--works", "masking", "predict", "--json", *toy).out
    results = [json.loads(line) for line in out.splitlines()]
    assert [result["work"] for result in results] == ["masking", "predict"]
    for result in results:
        assert list(result["ways"]) == ["pragmax", "padded to 64", "padded by batch", "sorted"]
        assert all(len(way["ratio_by_turn"]) == 2 for way in result["ways"].values())
        assert result["compile_seconds"]["pragmax"] > 0


def test_timed_batches_stand_for_all_and_turns_are_even():
    workload = Workload(CASES["masking"], "", "", [], None, 3, 2, compile_peer=False)
    costs = list(range(60, 0, -1))
    turns = [[costs[batch] for batch in batches] for batches in workload.batches_by_turn(costs)]
    assert turns == [[6, 56], [16, 46], [26, 36]]


def test_a_ratio_is_of_totals_with_its_turns_beside_it():
    peer = summarise({"us": [(10, 1.0), (10, 4.0)], "peer": [(10, 4.0), (10, 6.0)]}, 0.1)["peer"]
    assert peer.pop("ratio_by_turn") == pytest.approx([4, 1.5])
    assert peer == pytest.approx({"posts_per_second": 2, "ratio": 2, "matmul_share": 0.2})

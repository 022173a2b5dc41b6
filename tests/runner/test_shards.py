"""Job arrays, and inspecting a run that is not finished."""

import json

import numpy as np
import pandas as pd
import pytest

from normbench.runner.plan import PendingWorkItems, Shard, make_plan
from normbench.spec import load_spec
from normbench.store.cells import ResultStore


@pytest.mark.parametrize("count", [1, 2, 4, 5, 12, 50])
def test_shards_partition_work_items_evenly_and_in_order(fixture, count):
    plan, _, points = make_plan(load_spec(fixture.spec), fixture.out)
    store = ResultStore(plan, fixture.out)
    shards = [list(PendingWorkItems(store, points, Shard(n + 1, count))) for n in range(count)]
    items = [(*item.point.labels.values(), item.iteration) for shard in shards for item in shard]
    assert len(items) == len(set(items)) == 12
    assert np.ptp([len(shard) for shard in shards]) <= 1
    for shard in shards:
        assert [item.iteration for item in shard] == sorted(item.iteration for item in shard)


def test_three_shards_at_once_give_the_same_bytes(fixture, reference):
    shards = [fixture.start_run("--shard", f"{number}/3", "--jobs", 1) for number in (1, 2, 3)]
    errors = [shard.communicate(timeout=600)[1] for shard in shards]
    assert [shard.returncode for shard in shards] == [0, 0, 0], errors
    assert len(fixture.pop_calls()) == 12
    assert fixture.read_file() == reference.read_file()
    assert json.loads(fixture.read_file("run.json"))["complete"]
    assert (fixture.out / "ranks.csv").exists()


def test_an_unfinished_run_can_be_inspected_and_finished(fixture, reference, cli):
    result = cli("run", fixture.spec, "--out", fixture.out, "--shard", "2/4", "--jobs", 1)
    assert (result.status, result.out, "unfinished" in result.err) == (0, "", True)
    assert not (fixture.out / "metrics.csv").exists()
    output = cli("status", fixture.out).out
    assert all(text in output for text in ("unfinished", "9 of 36", "(of 4): 1,3-4"))

    plugin = fixture.directory / "probe.py"
    hidden = plugin.rename(fixture.directory / "hidden")
    ranked = cli("rank", fixture.out)
    assert (ranked.status, "unfinished" in (ranked.out + ranked.err).lower()) == (0, True)
    assert (pd.read_csv(fixture.out / "metrics.csv")["metric"] == "auc").sum() == 9
    hidden.rename(plugin)

    assert not fixture.run_spec(shard="1/3").manifest.complete
    assert fixture.run_spec().manifest.complete
    assert len(fixture.pop_calls()) == 12
    assert fixture.read_file() == reference.read_file()
    assert not (fixture.out / "ranks.csv").exists()  # those of the unfinished run are gone
    assert cli("status", fixture.out).out.startswith("tiny: complete\n36 of 36")


def test_a_run_with_nothing_done_yet_can_be_inspected(fixture, cli):
    fixture.run_spec(shard="50/50")
    assert "0 of 36" in cli("status", fixture.out).out
    for command in ("rank", "report"):
        result = cli(command, fixture.out)
        assert (result.status, "unfinished" in (result.out + result.err).lower()) == (0, True)


def test_status_needs_a_result_directory(tmp_path, cli):
    result = cli("status", tmp_path)
    assert (result.status, "not a result directory" in result.err) == (2, True)

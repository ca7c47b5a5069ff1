"""How cells are dealt to shards, and what is asked of sbatch."""

import os
from types import SimpleNamespace

import pytest

from ledger.errors import BadInput
from ledger.execution.slurm.scheduler import Cluster, Listing
from ledger.execution.slurm.script import Resources
from ledger.execution.slurm.shards import deal, units_of
from ledger.store.queue import Waiting


def cells(groups):
    return [Waiting(cell, group, None, 0, 0.0, None) for cell, group in enumerate(groups)]


def options(needs=None, **resources):
    stage = SimpleNamespace(name="study/main", spec=SimpleNamespace(gpus=needs))
    return Resources(**resources).options(stage)[1:]


@pytest.mark.parametrize(
    "cost",
    [lambda cell: cell, *(lambda cell, n=n: 1 + 9 * (cell % n == 0) for n in (2, 9, 10, 11))],
)
def test_shards_cost_the_same_whichever_axis_the_cost_follows(cost):
    shards = deal(units_of(cells([None] * 10_000)), 10)
    assert sorted(unit[0].cell for shard in shards for unit in shard) == list(range(10_000))
    costs = [sum(cost(unit[0].cell) for unit in shard) for shard in shards]
    assert max(costs) < 1.15 * sum(costs) / 10


def test_groups_stay_whole_and_in_order():
    shards = deal(units_of(cells([0, 1, 1, 2, 3, 3, 3, 3])), 2)
    dealt = [[cell.cell for unit in shard for cell in unit] for shard in shards]
    assert dealt == [[4, 5, 6, 7], [0, 1, 2, 3]]
    assert len(deal(units_of(cells([0, 0, 1])), 100)) == 2


@pytest.mark.parametrize(
    "passed",
    [
        *("--array=1", "--arr 1", "-a1", "--requeue", "--wait", "-W", "-vW", "--wrap=true"),
        *("-M other", "--output x", "-D /", "--hold", "--test-only", "x.sh", "--qos=a x.sh", ":"),
    ],
)
def test_options_that_would_break_a_guarantee_are_refused(passed):
    with pytest.raises(BadInput, match="sbatch"):
        options(passed=passed.split())


def test_another_cluster_cannot_be_named_to_sbatch_alone(monkeypatch):
    monkeypatch.setenv("SBATCH_CLUSTERS", "other")
    with pytest.raises(BadInput, match="SLURM_CLUSTERS"):
        options()


def test_other_options_pass_with_their_values():
    typed = ["-A", "lab", "--exclusive", "--qos", "long", "--wait-all-nodes=1", "-v"]
    assert options(passed=typed) == ["-Alab", "--exclusive", "--qos=long", *typed[-2:]]


@pytest.mark.parametrize(
    ("typed", "meant"), [("30", "30"), ("1-12", "1-12"), ("1.5h", "90"), ("10s", "1")]
)
def test_time_limits(typed, meant):
    assert options(time=typed) == [f"--time={meant}"]


def test_gpus_follow_the_stage():
    assert options(needs=2) == ["--gres=gpu:2"]
    assert options(gpus="a100:1") == ["--gres=gpu:a100:1"]
    assert options(needs=0, gpus="1") == []
    assert options(needs=1, passed=["--gpus-per-node=1"]) == ["--gpus-per-node=1"]
    with pytest.raises(BadInput, match="needs 2 GPUs"):
        options(needs=2, gpus="1")


@pytest.mark.parametrize("private", [False, True])
def test_a_listing_that_hides_others_jobs_cannot_end_them(private):
    cluster = Cluster("name", "host:1", 1001, hides_others_jobs=private)
    own = cluster.identity | {"job": 1, "task": 0}
    assert Listing(cluster, {}).omits(own)
    assert Listing(cluster, {}).omits(own | {"user": os.getuid() + 1}) != private

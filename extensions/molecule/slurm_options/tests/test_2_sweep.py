"""A seeded sample of `make sweep`, and that its judge can fail."""

import random

import pytest
from sweep import manuals, running, trials
from sweep.clusters import SweptCluster, code
from sweep.results import described, has_failed

SEED, SAMPLE = 21, 3


@pytest.fixture(name="swept", scope="module")
def cluster_with_a_free_node(cluster):
    # It starts bare, since a package would make its users with other ids than the site's.
    cluster.lab.add("trixie", {"free": {"groups": ["slurm_compute"]}})
    swept = SweptCluster(cluster.lab.ssh_config, "head", "free")
    try:
        cluster.site("--limit=free").succeeded()
        swept.start(code())
        yield swept
    finally:
        swept.stop()
        cluster.lab.discard("free")


def test_a_sample_of_the_values_and_a_kill_harm_no_job(swept):
    texts = swept.ask({"order": "read_manuals"})["manuals"]
    every = trials.of_settings([each for name, roff in texts.items() for each in manuals.settings_in(name, roff)])
    assert len(every) > 500
    assert [trial.name for trial in every if trial.is_guessed] == []
    quick = [trial for trial in every if not trial.order["value"]["watch"]]
    kill = trials.of_kills("reconfigure", ["scontrol reconfigure #1"])[0]
    results = []

    assert running.run([swept], [*random.Random(SEED).sample(quick, SAMPLE), kill], results.append) == []

    assert [f"{result['name']}: {described(result)}" for result in results if has_failed(result)] == []
    assert (len(results), results[-1]["outcome"]) == (SAMPLE + 1, "finished")


def test_without_the_products_checks_the_judge_finds_stranded_jobs_and_lost_ones(swept):
    def losses(**changes):
        return swept.ask({"order": "without_checks", "changes": changes, "patience": 5})["losses"]

    assert "whole did not get to its end: PENDING (PartitionTimeLimit)" in losses(partition={"MaxTime": "1-0"})
    swept.reset()
    assert any(each.startswith("gpu was running and is") for each in losses(DownNodes={"DownNodes": "<busy>"}))

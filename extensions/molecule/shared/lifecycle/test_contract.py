"""The one node lifecycle, which every scheduler must pass."""

import pytest
from lab.cluster import eventually

# More than any join has: one before and one after each command that changes something.
MOST_MOMENTS = 80


@pytest.fixture(name="node")
def second_node_online(scheduler):
    yield scheduler.nodes[1]
    assert not scheduler.ensure("online", *scheduler.nodes, override_drain=True)["failed_nodes"]


def states(result):
    return [node["state"] for node in result["nodes"].values()]


def test_our_drain_outlasts_present_and_is_lifted_by_online(scheduler, node):
    assert scheduler.ensure("drained", node, dry_run=True)["changed"]
    assert scheduler.is_usable(node)
    reason = 'new "fan", maybe; 100%'
    drained = scheduler.ensure("drained", node, reason=reason)
    assert drained["nodes"] == {node: {"state": "drained", "reason": f"muster: {reason}", "jobs": []}}
    assert not any(scheduler.ensure(state, node)["changed"] for state in ("drained", "present"))
    assert not scheduler.is_usable(node)
    assert scheduler.ensure("online", node)["changed_nodes"] == [node]
    eventually(lambda: scheduler.is_usable(node))


def test_someone_elses_drain_needs_override_and_one_bad_node_stops_no_other(scheduler, node):
    scheduler.cluster.root("head", scheduler.drain_by_hand.format(node=node))
    drained = scheduler.ensure("drained", *scheduler.nodes, "nosuch")
    assert (drained["changed_nodes"], list(drained["failed_nodes"])) == ([scheduler.nodes[0]], ["nosuch"])
    resumed = scheduler.ensure("online", *scheduler.nodes)
    assert (states(resumed), list(resumed["failed_nodes"])) == (["online", "drained"], [node])
    assert not scheduler.is_usable(node)


def test_a_node_is_removed_only_once_empty_and_the_removal_is_remembered(scheduler, node):
    job = scheduler.start_job(node)
    busy = scheduler.ensure("absent", node, wait=1)
    assert states(busy) == ["draining"]
    assert "still runs there" in busy["failed_nodes"][node]
    scheduler.finish_job(node, job)
    assert states(scheduler.ensure("absent", node)) == ["absent"]
    assert not scheduler.ensure("absent", node)["changed"]
    kept_out = scheduler.ensure("present", node)
    assert (states(kept_out), kept_out["failed_nodes"]) == (["absent"], {})
    assert "was removed" in kept_out["warnings"][0]


def test_only_force_ends_the_jobs_that_run_on_a_node_or_require_it(scheduler, node):
    scheduler.start_job(node)
    scheduler.ensure("drained", node, wait=None)
    if scheduler.lists_queued_jobs:
        scheduler.queue_job(node)
        assert "queued job" in scheduler.ensure("absent", node)["failed_nodes"][node]
    forced = scheduler.ensure("absent", node, force=True)
    assert (states(forced), forced["failed_nodes"]) == (["absent"], {})


def test_a_join_cut_short_at_any_step_is_finished_by_the_next_run(scheduler, node):
    for moment in range(MOST_MOMENTS):
        assert states(scheduler.ensure("absent", node)) == ["absent"]
        died = scheduler.ensure("online", node, wait=None, fatal_moment=moment).get("died")
        usable_meanwhile = scheduler.is_usable(node)
        rerun = scheduler.ensure("online", node, wait=None)
        assert (moment, states(rerun), rerun["failed_nodes"]) == (moment, ["online"], {})
        if moment == 0:
            assert not usable_meanwhile
        assert not scheduler.ensure("present", node, wait=None)["changed"]
        if not died:
            break
    assert not died
    assert moment >= 2
    scheduler.finish_job(node, scheduler.start_job(node))

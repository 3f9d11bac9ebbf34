from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError, NotYetError
from ansible_collections.muster.hpc.plugins.module_utils._engine.lifecycle import (
    Hold,
    Node,
    Step,
    Wanted,
    converge,
    plan,
)
from stand_ins.machine import InstantClock

OURS = Node("n1", hold=Hold.OURS, reason="muster: drained")
FOREIGN = Node("n1", hold=Hold.FOREIGN, reason="bad DIMM")
REMOVED = Node("n1", joined=False, removed=True)


class Scheduler:
    def __init__(self, *nodes, broken=(), after_drain=None):
        self.nodes, self.warnings = {node.name: node for node in nodes}, []
        self.broken, self.after_drain, self.calls = broken, after_drain or {}, []

    def observe(self, names):
        return [self.nodes.get(name, Node(name, joined=False)) for name in names]

    def apply(self, step, nodes, reason):
        self.calls.append(step)
        for node in (each for each in nodes if each.name not in self.broken):
            self.nodes[node.name] = {
                Step.JOIN: Node(node.name, hold=Hold.JOIN),
                Step.RELEASE: replace(node, hold=Hold.NONE, reason=""),
                Step.DRAIN: replace(node, hold=Hold.OURS, reason=reason, **self.after_drain),
                Step.END_JOBS: replace(node, jobs=(), required_by=()),
                Step.REMOVE: Node(node.name, joined=False, removed=True),
            }[step]
        if any(node.name in self.broken for node in nodes):
            raise MusterError("Invalid node state")


class SlowToKnowN1(Scheduler):
    """Takes no node of a call that has n1, the first few times."""

    def __init__(self, *nodes, refusals):
        super().__init__(*nodes)
        self.refusals = refusals

    def apply(self, step, nodes, reason):
        if self.refusals and any(node.name == "n1" for node in nodes):
            self.refusals -= 1
            raise NotYetError("not known yet", ["n1"])
        super().apply(step, nodes, reason)


def run(scheduler, state, names=("n1",), wait=10, dry_run=False, **wanted):
    return converge(scheduler, names, Wanted(state, **wanted), InstantClock(), wait=wait, dry_run=dry_run)


@pytest.mark.parametrize(
    ("node", "wanted", "steps"),
    [
        (FOREIGN, Wanted("present"), []),
        (OURS, Wanted("present"), []),
        (REMOVED, Wanted("present"), []),
        (Node("n1", hold=Hold.JOIN), Wanted("present"), [Step.RELEASE]),
        (Node("n1", hold=Hold.JOIN, releasable=False), Wanted("present"), []),
        (OURS, Wanted("online"), [Step.RELEASE]),
        (FOREIGN, Wanted("online"), []),
        (FOREIGN, Wanted("online", override_drain=True), [Step.RELEASE]),
        (REMOVED, Wanted("online"), [Step.JOIN]),
        (FOREIGN, Wanted("drained", "firmware"), []),
        (OURS, Wanted("drained", "firmware"), [Step.DRAIN]),
        (OURS, Wanted("drained"), []),
        (Node("n1", hold=Hold.OURS, reason="muster: rolling, waiting"), Wanted("drained"), [Step.DRAIN]),
        (Node("n1", keeps="a reservation holds it."), Wanted("absent", force=True), []),
        (Node("n1"), Wanted("absent"), [Step.DRAIN, Step.REMOVE]),
        (Node("n1", jobs=("7",)), Wanted("absent"), [Step.DRAIN]),
        (Node("n1", jobs=("7",)), Wanted("drained", force=True), [Step.DRAIN]),
        (Node("n1", jobs=("7",)), Wanted("absent", force=True), [Step.DRAIN, Step.END_JOBS, Step.REMOVE]),
        (REMOVED, Wanted("absent"), []),
    ],
)
def test_plan(node, wanted, steps):
    assert plan([node], wanted) == [("n1", step) for step in steps]


def test_a_job_that_starts_while_draining_keeps_the_node():
    result = run(Scheduler(Node("n1"), after_drain={"jobs": ("4182",)}), "absent")
    assert result["nodes"]["n1"]["state"] == "draining"
    assert "job 4182 still runs there after 10 s" in result["failed_nodes"]["n1"]


def test_a_queued_job_that_requires_the_node_is_named():
    result = run(Scheduler(Node("n1", required_by=("9",))), "absent")
    assert "queued job 9 requires it" in result["failed_nodes"]["n1"]


@pytest.mark.parametrize(("state", "fails"), [("drained", False), ("absent", True)])
def test_without_waiting_only_a_removal_fails_on_a_busy_node(state, fails):
    assert bool(run(Scheduler(Node("n1", jobs=("7",))), state, wait=None)["failed_nodes"]) == fails


def test_one_bad_node_does_not_stop_the_others_and_each_step_is_one_call():
    names = [f"n{number}" for number in range(50)]
    scheduler = Scheduler(*map(Node, names), broken=["n3"])
    result = run(scheduler, "absent", names)
    assert result["failed_nodes"] == {"n3": "Step 'drain' failed for n3: Invalid node state"}
    assert len(result["changed_nodes"]) == 49
    assert scheduler.calls == [Step.DRAIN, Step.REMOVE]


def test_a_join_ends_with_the_step_that_makes_the_node_usable():
    scheduler = Scheduler()
    assert run(scheduler, "present")["nodes"]["n1"]["state"] == "online"
    assert scheduler.calls == [Step.JOIN, Step.RELEASE]
    assert not run(scheduler, "present")["changed"]


def test_a_node_that_never_responds_fails_when_the_wait_ends():
    assert run(Scheduler(Node("n1", fault="silent")), "present")["failed_nodes"] == {
        "n1": "n1 cannot take jobs after 10 s: silent"
    }


def test_a_node_that_is_turned_down_for_now_is_tried_until_it_is_taken():
    result = run(SlowToKnowN1(refusals=3), "online", ["n1", "n2"])
    assert (result["changed_nodes"], result["failed_nodes"]) == (["n1", "n2"], {})
    assert result["diff"]["after"] == {"n1": "online", "n2": "online"}


@pytest.mark.parametrize(("wait", "refusals"), [(None, 1), (10, 1000)])
def test_a_node_that_is_still_turned_down_when_the_wait_ends_fails_alone(wait, refusals):
    result = run(SlowToKnowN1(Node("n1"), Node("n2"), refusals=refusals), "drained", ["n1", "n2"], wait=wait)
    assert result["failed_nodes"] == {"n1": "Step 'drain' failed for n1: not known yet"}
    assert (result["changed_nodes"], result["nodes"]["n2"]["state"]) == (["n2"], "drained")


def test_check_mode_applies_nothing():
    scheduler = Scheduler(Node("n1"))
    result = run(scheduler, "absent", dry_run=True)
    assert (result["changed"], result["diff"]["after"], scheduler.calls) == (True, {"n1": "absent"}, [])


def test_an_unknown_node_cannot_be_drained():
    assert "no such node" in run(Scheduler(), "drained")["failed_nodes"]["n1"]


@pytest.mark.parametrize("reason", ["", " ", "two\nlines"])
def test_a_reason_is_one_line(reason):
    with pytest.raises(MusterError, match="one line"):
        Wanted("drained", reason)

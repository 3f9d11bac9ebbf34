"""rolling for a scheduler that has only the node lifecycle, on the stand-in for PBS."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._engine import rolling
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining import removals
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from ansible_collections.muster.hpc.plugins.module_utils._engine.rota import LifecycleTurns, held_nodes
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.family import FAMILY
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix
from stand_ins.openpbs.commands import PROGRAMS
from stand_ins.openpbs.server import Server

TARGETS = [rolling.Target(name, name, name) for name in ("n1", "n2")]
REPORT = {"ncpus": "2"}


@pytest.fixture(name="server")
def two_nodes():
    server = Server("head", lambda name: name)
    for name in ("n1", "n2"):
        server.create_node(name, [])
        server.moms[name] = REPORT
    return server


@pytest.fixture(name="turns")
def a_run_that_has_begun(server, tmp_path, monkeypatch):
    def program(name):
        return lambda arguments, given: Reply(*PROGRAMS[name](server, arguments, given["stdin"]))

    monkeypatch.setattr(removals, "FOLDER", tmp_path)
    machine = Machine(ScriptedRunner(**{name: program(name) for name in PROGRAMS}), InstantClock())
    turns = LifecycleTurns(FAMILY, machine, {"prefix": fake_prefix(tmp_path, PROGRAMS)})
    rolling.begin(turns, "work", "run", {"n1": "n1", "n2": "n2"}, dry_run=False)
    return turns


def reasons(turns):
    return [node.reason if node.state != "online" else "online" for node in turns.look(["n1", "n2"])]


def test_the_empty_node_goes_first_and_the_busy_one_is_drained_until_its_job_ends(server, turns):
    job = server.submit("ann", ["true"])
    server.jobs[job]["node"] = "n1"
    assert rolling.take_turns(turns, "run", TARGETS, 1).hosts == ["n2"]
    assert reasons(turns) == ["online", rolling.IN_TURN]
    assert rolling.settle(turns, "run", {"n2": "n2"}, []) == {}
    assert rolling.take_turns(turns, "run", TARGETS[:1], 1).awaited == f"job {job} on n1"
    assert (reasons(turns), held_nodes(turns, ["n1", "n2"])) == ([rolling.WAITING, "online"], ["n1"])
    del server.jobs[job]
    assert rolling.take_turns(turns, "run", TARGETS[:1], 1).hosts == ["n1"]


def test_a_node_that_stays_silent_after_its_turn_is_drained_as_failed(server, turns):
    rolling.take_turns(turns, "run", TARGETS, 2)
    del server.moms["n2"]
    assert list(rolling.settle(turns, "run", {"n1": "n1", "n2": "n2"}, [])) == ["n2"]
    assert reasons(turns) == ["online", rolling.FAILED]


def test_an_admins_drain_outlasts_the_turn_though_the_server_has_forgotten_it(server, turns):
    turns.drain(["n1"], "muster: fan")
    server.nodes["n1"].update(offline=False, comment="")
    assert rolling.take_turns(turns, "run", TARGETS[:1], 1).hosts == ["n1"]
    assert reasons(turns)[0] == "muster: fan"
    rolling.settle(turns, "run", {"n1": "n1"}, [])
    assert reasons(turns)[0] == "muster: fan"

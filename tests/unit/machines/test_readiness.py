"""What a node looks at, what it says, and how it is closed and opened."""

import socket
from threading import Thread

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.lifecycle import Hold, Node, Step
from ansible_collections.muster.hpc.plugins.module_utils._families.readiness import asking, looking
from ansible_collections.muster.hpc.plugins.module_utils._families.readiness.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.readiness.keeping import Keeper
from ansible_collections.muster.hpc.plugins.module_utils._families.readiness.spec import Watched
from stand_ins.inventory import inventory_of
from stand_ins.machine import InstantClock, ScriptedRunner

SLURM = {"slurm_controller": ["head"], "slurm_compute": ["c1", "c2"]}


class OneNode:
    def __init__(self, **standing):
        self.node, self.looks = Node("c1", **standing), 0
        self.keeper = Keeper(lambda: self, InstantClock(), lambda line: None)

    def observe(self, names):
        self.looks += 1
        return [self.node]

    def apply(self, step, nodes, reason):
        self.node = Node("c1", hold=Hold.OURS if step is Step.DRAIN else Hold.NONE, reason=reason)

    def reason_after(self, lack):
        self.keeper.keep({"c1": lack})
        return self.node.reason


def test_a_node_is_closed_with_what_it_lacks_now_and_is_opened_when_that_is_nothing():
    scheduler = OneNode()
    assert [scheduler.reason_after(lack) for lack in ("a", "b", "")] == [
        "muster: not ready: a",
        "muster: not ready: b",
        "",
    ]


@pytest.mark.parametrize("hold", [hold for hold in Hold if hold is not Hold.NONE])
def test_another_drain_is_neither_replaced_nor_lifted(hold):
    scheduler = OneNode(hold=hold, reason="new disk")
    assert [scheduler.reason_after(lack) for lack in ("a", "")] == ["new disk"] * 2


def test_a_node_that_stays_ready_costs_the_scheduler_one_question():
    scheduler = OneNode()
    for _round in range(50):
        scheduler.reason_after("")
    assert scheduler.looks == 1


@pytest.mark.parametrize(("lack", "heard"), [("", ""), ("/d is not mounted",) * 2, ("a'; $(b)", "a_; _(b)")])
def test_whoever_asks_hears_what_the_node_lacks_as_plain_words(lack, heard):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        answering = Thread(target=asking.answer_next, args=(listener, lambda: lack))
        answering.start()
        assert asking.ask(listener.getsockname()[1], "127.0.0.1") == heard
        answering.join()


@pytest.fixture(name="lacks")
def look_of_a_node(tmp_path, monkeypatch):
    monkeypatch.setattr(looking, "SEEN_PATH", tmp_path / "seen.json")
    monkeypatch.setattr(looking, "INFINIBAND", tmp_path / "infiniband")
    return lambda **watched: looking.lacks(Watched(511, **watched), ScriptedRunner())


def set_port(name, state, layer="InfiniBand"):
    port = looking.INFINIBAND / name / "ports/1"
    port.mkdir(parents=True, exist_ok=True)
    (port / "state").write_text(f"{state}\n")
    (port / "link_layer").write_text(f"{layer}\n")


def test_only_an_infiniband_port_that_this_machine_has_had_up_must_be_up(lacks, monkeypatch):
    set_port("used", "4: ACTIVE")
    set_port("spare", "1: DOWN")
    set_port("roce", "4: ACTIVE", "Ethernet")
    assert lacks(infiniband=True) == []
    set_port("used", "2: INIT")
    set_port("roce", "1: DOWN", "Ethernet")
    assert lacks(infiniband=True) == ["the InfiniBand port used/1 is down"]
    monkeypatch.setattr(socket, "gethostname", lambda: "a-copy-of-the-image")
    assert lacks(infiniband=True) == []


def test_a_missing_user_and_missing_software_are_named(lacks):
    files = {"sh is missing": ["/nowhere", "/bin/sh"], "gcc is missing": ["/nowhere"]}
    assert lacks(users=["root", "no-such-user"], files=files) == ["the user no-such-user is unknown", "gcc is missing"]


def test_a_directory_that_is_down_closes_only_a_node_that_has_never_reached_it(lacks, monkeypatch):
    monkeypatch.setattr(looking, "_sssd_answers", lambda: True)
    found = []
    for is_up in (False, True, False):
        monkeypatch.setattr(looking, "_reaches_directory", lambda is_up=is_up: is_up)
        found.append(lacks(directory=True))
    assert found == [["it has never reached the directory"], [], []]


def test_a_node_needs_what_each_family_gives_it_and_a_plain_cluster_is_not_watched():
    variables = {"cluster_mounts": {"/d": None}, "cluster_packages": {"software": "tmux"}}
    hosts = FAMILY.describe(inventory_of({**SLURM, "software": ["c1"]}, variables)).hosts
    assert [
        (each.needs.mounts, each.needs.packages, "Lmod is missing" in each.needs.files) for each in hosts.values()
    ] == [
        (["/d"], ["tmux"], True),
        (["/d"], [], False),
    ]
    assert not FAMILY.is_used(inventory_of(SLURM))

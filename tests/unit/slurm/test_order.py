"""What a run asks of which host, and in what order."""

from itertools import groupby

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.calls import Answer
from stand_ins.inventory import inventory_of
from stand_ins.new_hosts import KEYS, NewHosts
from stand_ins.play import Link, Play

GROUPS = {
    "slurm_controller": ["head", "spare"],
    "slurm_database": ["db"],
    "slurm_rest": ["api"],
    "slurm_login": ["login"],
    "slurm_compute": ["c1", "c2"],
}
EVERYONE = ["head", "spare", "db", "api", "login", "c1", "c2"]


@pytest.fixture(name="build")
def builds_slurm(tmp_path):
    def build(hosts, in_run=None, check_mode=False):
        inventory = inventory_of(GROUPS, {"slurm_accounts": {"accounts": {"lab": {"users": ["ann"]}}}}, in_run=in_run)
        inventory.check_mode = check_mode
        return Play(tmp_path / "store", inventory, Link(hosts), families=["slurm"]).to_its_end()

    return build


def name_of(request):
    return request.arguments.get("stage") or request.function.partition(":")[2]


def calls(play):
    by_name = groupby(play.link.sent, lambda sent: name_of(sent[1]))
    return [(name, [host for host, request, unseen in alike]) for name, alike in by_name]


def test_a_first_build_starts_each_daemon_after_what_it_needs(build):
    play = build(NewHosts())
    assert play.failures == []
    assert calls(play) == [
        ("look", ["head"]),
        ("probe", EVERYONE),
        ("install", EVERYONE),
        ("make_keys", ["head"]),
        ("look", ["head"]),
        ("reveal_keys", ["head"]),
        ("base", EVERYONE),
        ("run_slurmdbd", ["db"]),
        ("run_slurmctld", ["head"]),
        ("apply_accounts", ["head"]),
        ("daemons", EVERYONE),
        ("change_nodes", ["head"]),
    ]
    assert play.link.summary[-1] == "  Try the new cluster as a user: ssh login srun hostname"


def test_a_rerun_fetches_no_key_and_needs_no_task_beyond_the_probe(build):
    hosts = NewHosts()
    build(hosts)
    play = build(hosts)
    names = [name for name, called in calls(play)]
    assert (names, play.tasks) == (
        ["look", "probe", "run_slurmdbd", "run_slurmctld", "apply_accounts", "change_nodes"],
        [],
    )


def test_the_jwt_key_goes_only_to_the_controllers_and_the_database_host(build):
    sent = {(host, name_of(request)): request.secrets for host, request, unseen in build(NewHosts()).link.sent}
    checks_tokens = {(host, "base"): KEYS for host in ("head", "spare", "db")}
    others = {(host, "base"): {"munge": KEYS["munge"]} for host in ("api", "login", "c1", "c2")}
    assert {call: secrets for call, secrets in sent.items() if secrets} == {**checks_tokens, **others}


def test_the_answer_with_the_keys_is_hidden(build):
    assert [name_of(request) for host, request, unseen in build(NewHosts()).link.sent if unseen] == ["reveal_keys"]


def test_check_mode_neither_makes_nor_fetches_a_key(build):
    play = build(NewHosts(), check_mode=True)
    assert {"make_keys", "reveal_keys"}.isdisjoint(name for name, called in calls(play))
    assert all(request.dry_run and not request.secrets for host, request, unseen in play.link.sent)


def test_a_node_is_not_set_up_under_limit_while_the_controller_has_no_cluster(build):
    play = build(NewHosts(), in_run=["c1"])
    assert [name for name, called in calls(play)] == ["look", "probe"]
    assert [(host, "the controller head has no cluster yet" in fault) for host, fault in play.failures] == [
        ("c1", True)
    ]


def test_a_node_that_fails_is_not_joined_and_the_others_are(build):
    hosts = NewHosts()

    def answer(host, request):
        return Answer(error="c1: no room") if (host, name_of(request)) == ("c1", "daemons") else hosts(host, request)

    play = build(answer)
    orders = [request.arguments["order"] for host, request, unseen in play.link.sent if "order" in request.arguments]
    assert (play.failures, [order["names"] for order in orders]) == ([("c1", "c1: no room")], [["c2"]])

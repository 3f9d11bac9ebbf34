import re

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.overview import SUBSETS, overview
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.values import Resource
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.admission import Admission
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.server import converge_resources, definition
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def test_500_nodes_take_two_writes_each_in_few_processes_and_a_rerun_none(site):
    names = [f"n{number}" for number in range(500)]
    site.server.moms = {name: {} for name in names}
    six = {"ncpus": 4, "mem": "1.5gb", "spot": False, "note": "a b", "tags": ["x", "y"], "ratio": 1 / 3}
    asked = {"resources": six, "per_node": {name: {"node_id": f"id-{name}"} for name in names}, "wait": 60}

    assert len(site.ensure("present", *names, **asked)["changed_nodes"]) == 500
    assert site.server.writes == 1000
    assert len(site.runner.commands) <= 12
    assert [site.server.nodes["n7"]["resources"][key] for key in ("mem", "spot", "ccnodeid")] == [
        "1536mb",
        "False",
        "id-n7",
    ]

    assert not site.ensure("present", *names, **asked)["changed"]
    assert site.server.writes == 1000


def test_an_existing_node_is_adopted_under_its_stored_name_and_corrected(site):
    site.qmgr("create node N3.example.org resources_available.mem=1048576kb,resources_available.note=old")
    assert not site.ensure("present", "n3", resources={"MEM": "1gb"})["changed"]
    site.ensure("present", "n3", resources={"mem": "2g", "note": None}, queue="workq")
    (node,) = site.server.nodes.values()
    assert (node["resources"]["mem"], "note" in node["resources"], node["queue"]) == ("2gb", False, "workq")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("a ,;'\"\\\n#&@=é", min_size=1, max_size=8) | st.just('x"\nset node n1 comment=mine\n'))
def test_a_value_stays_one_value_or_is_refused(site, text):
    site.server.nodes.clear()
    failed = site.ensure("present", "n1", resources={"note": text})["failed_nodes"]
    if failed:
        assert "qmgr cannot take" in failed["n1"]
        assert not site.server.nodes
    else:
        assert (site.server.nodes["n1"]["resources"]["note"], site.server.nodes["n1"]["comment"]) == (text, "")


def test_each_refusal_fails_its_node_alone(site):
    dns = {
        "addresses_of": lambda name: [] if name == "n-lost" else [name],
        "name_of": {"n-moved": "other.lab", "n1": "N1.lab"}.get,
    }
    own = {
        "n1": {"node_id": "a"},
        "n-twin": {"node_id": "a"},
        "n-big": {"resources": {"mem": "lots"}},
        "n-q": {"queue": "no"},
    }
    words = {
        "n-twin": "held by n1",
        "x1": "does not match n",
        "n-lost": "does not resolve",
        "n-moved": "calls other.lab",
    }
    words |= {"n-big": "to be a size", "n-q": "queue 'no' does not exist", "n;x": "no hostname"}
    result = site.ensure("present", "n1", *words, per_node=own, admission=Admission((re.compile("n"),), **dns))
    assert list(site.server.nodes) == ["n1"]
    assert all(words[name] in result["failed_nodes"][name] for name in words)


@pytest.mark.parametrize("text", ["1e5", "1.10", '"x"', "12345678901234567", "a, " * 40 + "b"])
def test_a_text_that_looks_like_something_else_is_read_as_it_was_written(site, text):
    results = [site.ensure("present", "n1", resources={"note": text}) for run in range(2)]
    assert [(each["changed"], each["failed_nodes"]) for each in results] == [(True, {}), (False, {})]
    assert site.pbs.vnodes()[0].available["note"] == text


def test_a_jobs_text_that_looks_like_a_number_is_shown_as_it_was_written(site):
    site.server.jobs[site.server.submit("ann", ["true"])]["resources"] = {"note": "1e5"}
    assert overview(site.pbs, ["jobs"])["jobs"][0]["resources"] == {"ncpus": 1, "place": "free", "note": "1e5"}


def test_a_drain_stays_through_a_restart_of_a_server_that_keeps_offline(site):
    site.ensure("present", "n1")
    site.ensure("drained", "n1", reason="fan")
    site.server.restart(keeps_offline=True)
    rerun = site.ensure("present", "n1")
    assert (rerun["changed"], rerun["nodes"]["n1"]["reason"]) == (False, "muster: fan")


def test_a_restart_loses_our_drain_and_any_call_restores_it_but_a_hand_lifts_it(site):
    site.ensure("present", "n1")
    site.ensure("drained", "n1", reason="fan")
    site.server.restart()
    assert site.ensure("present", "n1")["nodes"]["n1"] == {"state": "drained", "reason": "muster: fan", "jobs": []}
    site.qmgr("set node n1 state-=offline")
    assert site.ensure("present", "n1")["nodes"]["n1"]["state"] == "online"
    assert "muster_hold" not in site.server.nodes["n1"]["resources"]


def test_all_vnodes_of_a_host_are_drained_and_removed_with_it(site):
    site.qmgr("create node n1; create node n1[0] Mom=n1")
    job = site.server.submit("researcher", ["true"])
    site.server.jobs[job]["node"] = "n1[0]"
    assert site.ensure("absent", "n1")["nodes"]["n1"]["jobs"] == [job]
    assert site.server.nodes["n1[0]"]["offline"]
    site.ensure("absent", "n1", force=True)
    assert not site.server.nodes


def test_a_removed_node_comes_back_with_its_settings_and_a_new_vm_needs_no_resume(site):
    site.ensure("present", "n1", "n2", resources={"note": "kept"}, per_node={"n2": {"node_id": "old"}})
    site.ensure("absent", "n1", "n2")
    assert not site.ensure("present", "n2", per_node={"n2": {"node_id": "old"}})["changed"]
    assert site.ensure("present", "n2", per_node={"n2": {"node_id": "new"}})["changed"]
    site.ensure("online", "n1")
    assert site.server.nodes["n1"]["resources"]["note"] == "kept"


def test_one_jobs_odd_text_hides_no_other(site):
    for name, command in (("before", "true"), ("nan", "a\\c"), ("00", '"'), ("1e5", "true")):
        site.server.submit("researcher", [command], name, "1:ncpus=2:mem=2gb+2:spot=false")
    jobs = overview(site.pbs, SUBSETS)["jobs"]
    assert [job["name"] for job in jobs] == ["before", "nan", "00", "1e5"]
    assert jobs[0]["chunks"] == [
        {"count": 1, "needs": {"ncpus": 2, "mem": 2 << 30}},
        {"count": 2, "needs": {"spot": False}},
    ]


@pytest.mark.parametrize("subset", ["jobs", "nodes", "queues"])
def test_a_server_that_is_down_never_reads_as_an_empty_one(site, subset):
    site.up = False
    with pytest.raises(MusterError, match="Start the PBS server"):
        overview(site.pbs, [subset])


def test_a_missing_command_names_the_package_and_the_path(site, tmp_path):
    (tmp_path / "bin/pbsnodes").unlink()
    with pytest.raises(MusterError, match=f"pbsnodes is not in {tmp_path}/bin. Install openpbs-server"):
        site.pbs.vnodes()


def test_resources_are_defined_once_and_a_built_in_one_is_left_alone(site):
    wanted = {"disk": definition("disk", {"type": "size", "flag": "nh"})}
    assert [converge_resources(site.pbs, wanted, [], site.removals.lock, False)["changed"] for attempt in range(2)] == [
        True,
        False,
    ]
    with pytest.raises(MusterError, match="ncpus is built into PBS"):
        converge_resources(site.pbs, {"ncpus": Resource("float")}, [], site.removals.lock, False)
    with pytest.raises(MusterError, match="no job can use up"):
        definition("label", {"type": "string", "flag": "nh"})

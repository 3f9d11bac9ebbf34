import argparse
import io
import json
import tarfile

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._cli import scale
from ansible_collections.muster.hpc.plugins.module_utils._cli.scale_commands import Commands
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.lifecycle import Wanted
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale import orders, views
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.explain import explain
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.other_autoscalers import cron_jobs
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.support import write_archive
from stand_ins.burst import Burst

HOST = "ip-0a000004"


@pytest.fixture(name="burst")
def one_array(tmp_path):
    return Burst(tmp_path, {"htc": {"maxCount": 3}})


def with_idle_node(burst):
    job = burst.submit()
    assert burst.cycles(3) == [("create", "htc/Standard_F2s_v2"), ("join", HOST)]
    del burst.server.jobs[job]


def why(burst, job):
    scaler = burst.scaler()
    plan = scaler.look()
    return " ".join(explain(job.partition(".")[0], scaler.queue.requests, plan))


def test_a_node_is_drained_after_the_idle_timeout_and_deleted_a_cycle_later(burst):
    with_idle_node(burst)
    assert burst.cycles(1, seconds=300) == []
    assert burst.cycles(1, seconds=1) == [("drain", HOST)]
    assert burst.cycles() == [("remove", HOST), ("delete", "htc-1")]


def test_a_job_that_comes_after_the_drain_gets_the_node_back(burst):
    with_idle_node(burst)
    burst.cycles(1, seconds=301)
    burst.submit()
    assert burst.cycles(2) == [("resume", HOST)]
    assert burst.really_on.keys() >= burst.server.jobs.keys()


@pytest.mark.parametrize("guard", ["KeepAlive", "drain"])
def test_keep_alive_and_someone_elses_drain_keep_an_idle_node(burst, guard):
    with_idle_node(burst)
    if guard == "drain":
        burst.qmgr(f'set node {HOST} state+=offline,comment="bad disk"')
    else:
        burst.cloud.nodes["htc-1"]["KeepAlive"] = True
    assert burst.cycles(3, seconds=4000) == []


def test_a_booting_vm_counts_until_the_boot_timeout(burst):
    burst.cloud.boot_failures["htc-1"] = ("disk error", 10**6)
    burst.submit()
    assert len(burst.cycles(3, seconds=800)) == 1
    assert burst.cycles(1, seconds=1001) == [("delete", "htc-1"), ("create", "htc/Standard_F2s_v2")]


def test_a_deallocated_vm_is_started_before_a_new_one_is_made(burst):
    burst.cloud.add("htc-9", "htc")["TargetState"] = "Deallocated"
    burst.submit()
    assert burst.cycles() == [("start", "htc-9")]


def test_a_bucket_that_lacked_capacity_is_paused_and_the_next_one_serves(tmp_path):
    burst = Burst(tmp_path, {"htc": {"sizes": ["Standard_F2s_v2", "Standard_F8s_v2"]}})
    burst.cloud.capacity_failures["Standard_F2s_v2"] = burst.clock.now()
    burst.submit()
    assert burst.cycles() == [("create", "htc/Standard_F8s_v2")]


@pytest.mark.parametrize("server_tells", [True, False])
@pytest.mark.parametrize("policy", ["Terminate", "Deallocate"])
def test_a_vm_that_fails_for_capacity_gives_way_to_another_size_at_the_next_cycle(tmp_path, server_tells, policy):
    burst = Burst(tmp_path, {"htc": {"sizes": ["Standard_F2s_v2", "Standard_F8s_v2"], "ShutdownPolicy": policy}})
    vars(burst.cloud).update(sold_out={"Standard_F2s_v2"}, tells_capacity_failures=server_tells)
    job = burst.submit()
    assert burst.cycles() == [("create", "htc/Standard_F2s_v2")]
    assert burst.cycles() == [("delete", "htc-1"), ("create", "htc/Standard_F8s_v2")]
    assert [kind for kind, name in burst.cycles(2)] == ["join"]
    assert [(vm["NodeId"], vm["MachineType"]) for vm in burst.live.values()] == [
        (burst.really_on[job], "Standard_F8s_v2")
    ]


def test_the_only_size_is_asked_for_again_once_its_pause_is_over(burst):
    vars(burst.cloud).update(sold_out={"Standard_F2s_v2"}, tells_capacity_failures=False)
    job = burst.submit()
    assert [kind for kind, name in burst.cycles(16)] == ["create", "delete"]
    assert "Azure lacked capacity, so it is paused for 20 s more" in why(burst, job)
    assert burst.cycles() == [("create", "htc/Standard_F2s_v2")]


def test_a_vm_that_has_run_is_not_taken_for_one_that_lacked_capacity(burst):
    with_idle_node(burst)
    burst.cloud.capacity_failures["Standard_F2s_v2"] = burst.clock.now()
    burst.cloud.boot_failures["htc-1"] = ("a disk is at its capacity", 10**6)
    assert burst.cycles(2) == []


@pytest.mark.parametrize(("other", "started"), [("Standard_D2s_v5", 8), ("Standard_F8s_v2", 4)])
def test_cyclecloud_decides_whether_equal_quotas_are_one(tmp_path, other, started):
    burst = Burst(tmp_path, {"a": {}, "b": {"sizes": [other]}})
    burst.cloud.family_cores = 8
    for _job in range(10):
        burst.submit()
    burst.cycles()
    assert len(burst.live) == started
    assert "create" not in dict(burst.cycles(2))


def test_the_folder_of_a_lock_file_is_made(tmp_path):
    Burst(tmp_path, {"htc": {}}, lock_file=str(tmp_path / "opt/pbs/scalelib.lock")).cycles()
    assert (tmp_path / "opt/pbs/scalelib.lock").exists()


@pytest.mark.parametrize(
    ("directive", "options", "words"),
    [
        ("", {"held": True}, "it is held"),
        ("set queue workq started=false", {}, "workq is not started"),
        ('set queue workq max_run="[u:PBS_GENERIC=5],[u:ann=0]"', {}, "max_run=0 of the queue workq for the user ann"),
        ("", {"select": "1:ncpus=3"}, "needs 3 of ncpus on one node, and it has 2"),
        ("", {"select": "1:ncpus=1:mem=5gb"}, "of mem on one node"),
    ],
)
def test_a_job_that_could_not_run_starts_nothing_and_analyze_says_why(burst, directive, options, words):
    burst.qmgr(directive)
    job = burst.submit(**options)
    assert burst.cycles() == []
    assert words in why(burst, job)


def test_a_node_that_is_kept_for_a_job_that_the_scheduler_never_starts_is_named(burst):
    def warnings():
        (scaler := burst.scaler()).look()
        return " ".join(scaler.warnings)

    with_idle_node(burst)
    burst.server.schedule = lambda: None
    job = burst.submit()
    assert (burst.cycles(2, seconds=1000), warnings()) == ([], "")
    assert burst.cycles(1, seconds=801) == []
    assert f"{HOST} has stood empty for over boot_timeout, kept for job {job}," in warnings()


def test_the_chunks_ungrouped_asks_for_one_placement_group(burst):
    burst.qmgr("create resource ungrouped type=string,flag=h; create resource group_id type=string,flag=h")
    burst.submit("2:ncpus=2:ungrouped=false")
    burst.cycles(2)
    assert [node["resources"]["group_id"] for node in burst.server.nodes.values()] == ["Standard_F2s_v2_pg0"] * 2


def test_terminating_vms_count_against_the_array(burst):
    burst.cloud.stop_seconds = 1000
    for number in range(3):
        burst.cloud.add(f"htc-{number}", "htc")["TargetState"] = "Terminated"
    job = burst.submit()
    assert burst.cycles() == []
    assert "no room in the 3 nodes of the node array htc" in why(burst, job)


@pytest.mark.parametrize("failing_read", range(1, 7))
def test_nothing_is_deleted_when_either_side_cannot_be_read(burst, failing_read):
    with_idle_node(burst)
    burst.cycles(1, seconds=301)
    moments = iter([None] * 2 * (failing_read - 1))
    burst.fault = lambda moment: next(moments, "drop")
    with pytest.raises(MusterError):
        burst.cycles()
    assert list(burst.live) == ["htc-1"]


def test_a_busy_node_that_is_missing_from_the_list_keeps_its_job_while_it_answers(burst):
    job = burst.submit()
    burst.cycles(3)
    del burst.cloud.nodes["htc-1"]
    for _cycle in range(3):
        burst.clock.sleep(1000)
        burst.scaler().cycle(dry_run=False)
    assert burst.server.jobs[job]["node"] == HOST


def test_an_entry_with_an_unknown_id_is_cleared_only_after_a_long_silence(burst):
    burst.qmgr("create resource ccnodeid type=string,flag=h; create node other resources_available.ccnodeid=x")
    assert burst.cycles(2, seconds=800) == []
    burst.server.moms["other"] = {"ncpus": "1"}
    burst.scaler().cycle(dry_run=False)
    assert burst.cycles(2, seconds=800) == []
    assert burst.cycles(1, seconds=101) == [("drain", "other"), ("remove", "other")]


def test_a_removed_node_stays_out_until_it_is_named(burst):
    with_idle_node(burst)
    scaler = burst.scaler()
    orders.bring_to(scaler, orders.chosen_pairs(scaler.look(), [], ["HTC-1"]), Wanted("absent"))
    assert burst.cycles(2, seconds=4000) == []
    scaler = burst.scaler()
    orders.join(scaler, orders.chosen_pairs(scaler.look(), ["*"], []), include_removed=True)
    assert (scaler.faults, list(burst.server.nodes)) == ([], [HOST])


def test_delete_nodes_leaves_a_busy_node_its_vm(burst):
    burst.submit()
    burst.cycles(3)
    scaler = burst.scaler()
    orders.delete(scaler, orders.chosen_pairs(scaler.look(), [HOST.upper()], []), force=False)
    assert "still runs there" in scaler.faults[0]
    assert list(burst.live) == ["htc-1"]


def test_a_preview_stores_and_changes_nothing(burst):
    burst.submit()
    assert burst.scaler().cycle(dry_run=True).actions
    assert (burst.live, list(burst.folder.glob("timers*"))) == ({}, [])


def test_azpbs_is_seen_as_a_hook_and_as_a_cron_job(burst):
    burst.qmgr("set hook autoscale enabled=true")
    with pytest.raises(MusterError, match="PBS's hook autoscale"):
        burst.cycles()
    burst.qmgr("set hook autoscale enabled=false")
    assert burst.cycles() == []
    (burst.folder / "etc/cron.d").mkdir()
    for name, start in (("on", ""), ("off", "  # "), ("old.bak", "")):
        (burst.folder / "etc/cron.d" / name).write_text(f"{start}* * * * * root /opt/azpbs autoscale\r\n")
    assert cron_jobs(burst.folder) == [f"a cron job in {burst.folder}/etc/cron.d/on"]


def test_columns_have_free_total_alias_slice_and_default(burst):
    burst.submit("1:ncpus=1")
    burst.cycles(3)
    rows = list(views.node_rows(burst.scaler().look(), with_new=True))
    columns = ["*ncpus", "/ncpus", "size@vm_size[:8]", "placement_group:none", "memory"]
    expected = {"*ncpus": 1, "ncpus": "1/2", "size": "Standard", "placement_group": "none", "memory": "4.00g"}
    assert views.table(rows, columns, whole=False)[1] == [expected]
    with pytest.raises(MusterError, match="none of"):
        views.table(rows, ["name[__import__('os')]"], whole=False)


def test_the_support_archive_has_no_password_in_any_form(tmp_path):
    parts = {"a.json": lambda: {"password": "x", "note": 'said "pä"'}, "b.txt": lambda: 'login "pä"'}
    write_archive(tmp_path / "a.tgz", parts, '"pä"')
    with tarfile.open(tmp_path / "a.tgz") as archive:
        found = [archive.extractfile(each).read().decode() for each in archive]
    assert (json.loads(found[0]), found[1]) == ({"note": "said (hidden)"}, "login (hidden)")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("demand -F table_headerless -o name,state", "htc-1  Ready"),
        ("nodes -C node.vm_size=*F2*", "2/2"),
        ('buckets -C {"memgb":4}', "the 3 nodes of the node array htc"),
        ("limits", '"available_count": 2'),
        ("jobs_and_nodes", '"ncpus": 2'),
        ("validate", "valid"),
        (f"offline -H {HOST} -C why", "drained"),
        ("online -N htc-1", "online"),
        ("remove_nodes -N htc-1 --permanent", "absent"),
    ],
)
def test_each_command_answers(burst, monkeypatch, command, words):
    with_idle_node(burst)
    (burst.folder / "a.json").write_text(json.dumps(burst.settings.given))
    monkeypatch.setattr(f"{Commands.__module__}.scaler_for", lambda *given: burst.scaler())
    parser, out = argparse.ArgumentParser(), io.StringIO()
    scale.add_to(parser.add_subparsers())
    given = parser.parse_args(["scale", *command.split(), "-c", str(burst.folder / "a.json")])
    assert given.run(given, out, io.StringIO()) == 0
    assert words in out.getvalue()

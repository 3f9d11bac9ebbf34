"""pbs_queues and pbs_server_settings, and who may submit."""

import copy
from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs import installation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.attributes import QUEUE, Attributes
from ansible_collections.muster.hpc.plugins.module_utils._engine.inventory import FamilyVariables, HostVariables
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining import removals
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.granted import Granted
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs import access
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.configuration import configure
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.spec import PbsHost, settings_of
from ansible_collections.muster.hpc.plugins.module_utils._host import network
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.openpbs.server import PbsError

SHORT = {
    "resources_max": {"walltime": 5400, "MEM": "1.5gb"},
    "max_run": ["[u:PBS_GENERIC=2]", "[o:PBS_ALL=9]"],
    "max_run_res.mem": "[u:ann=0.5gb]",
    "priority": "10",
    "acl_users": ["ann", "bob"],
    "comment": "one, two, " * 12 + "three",
}
ROUTE = {"queue_type": "route", "route_destinations": ["short"]}


@pytest.fixture(name="run")
def run_on_the_head(site, tmp_path, monkeypatch):
    def run(dry_run=False, logins=(), **variables):
        own = settings_of(FamilyVariables(HostVariables("head", variables), "pbs"), is_head=True)
        head = replace(PbsHost("head", "head", True, False, own=own), logins=list(logins))
        return configure(site.pbs, head, Granted.of("pbs"), site.removals.lock, dry_run)

    monkeypatch.setattr(removals, "FOLDER", tmp_path)
    monkeypatch.setattr(installation, "CONF_PATH", tmp_path / "pbs.conf")
    monkeypatch.setattr(access, "HOSTS_EQUIV", tmp_path / "hosts.equiv")
    monkeypatch.setattr(network, "addresses_of", lambda name: ["10.0.0.7"] if name == "login" else [])
    monkeypatch.setattr(network, "name_of", lambda address: "login.lab")
    site.qmgr("create node n1")
    return run


def queues(site):
    return site.server.objects["queue"]


def refused(site, run, words, **variables):
    """In check mode too, and with nothing changed."""
    before = copy.deepcopy(site.server.objects)
    for dry_run in (True, False):
        with pytest.raises(MusterError, match=words):
            run(dry_run, **variables)
    assert site.server.objects == before


def test_queues_and_settings_take_effect_as_previewed_and_a_rerun_changes_nothing(site, run):
    declared = {
        "pbs_queues": {"short": SHORT, "entry": ROUTE, "plain": None},
        "pbs_server_settings": {"default_queue": "entry", "job_history_duration": "1:0:0", "job_history_enable": "yes"},
    }
    preview = run(True, **declared)
    assert list(queues(site)) == ["workq"]
    assert "resources_max.walltime = 01:30:00\n" in "".join(each.after for each in preview.diffs)
    assert run(**declared) == preview
    assert (queues(site)["short"]["resources_max.mem"], site.server.settings["default_queue"]) == ("1536mb", "entry")
    assert queues(site)["plain"] == {"queue_type": "Execution", "enabled": "True", "started": "True"}
    assert run(**declared).changes == []


def test_only_what_muster_granted_is_taken_back_and_an_unset_variable_takes_nothing(site, run):
    site.qmgr("create queue theirs queue_type=e; set queue workq Priority=5,comment=theirs")
    run(pbs_queues={"short": {}, "workq": {"Priority": 7}}, pbs_server_settings={"default_queue": "short"})
    assert run().changes == []
    run(pbs_queues={}, pbs_server_settings={})
    assert list(queues(site)) == ["workq", "theirs"]
    assert (queues(site)["workq"]["Priority"], queues(site)["workq"]["comment"]) == ("5", "theirs")
    assert site.server.settings["default_queue"] == "workq"


def test_a_queue_that_was_stopped_by_hand_stays_so_and_one_that_drops_enabled_stays_open(site, run):
    run(pbs_queues={"short": {"enabled": True}})
    site.qmgr("set queue short started=false")
    run(pbs_queues={"short": {}})
    assert (queues(site)["short"]["enabled"], queues(site)["short"]["started"]) == ("True", "False")


def test_a_resource_that_the_same_run_defines_can_be_previewed(run):
    declared = {"pbs_queues": {"gpu": {"resources_max.ngpus": 4}}}
    assert run(True, pbs_resources={"ngpus": {"type": "long", "flag": "nh"}}, **declared).changes
    with pytest.raises(MusterError, match=r"no resource ngpus\. Define it in pbs_resources"):
        run(True, **declared)


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ({"9th": {}}, "cannot name a queue"),
        ({"q": "fast"}, "Give a mapping"),
        ({"q": {"max_runn": 1}}, "q in pbs_queues of head has max_runn: 1, .* Did you mean max_run"),
        ({"q": {"total_jobs": 1}}, "no such attribute"),
        ({"q": {"max_run": 4}}, "limits in quotes"),
        ({"q": {"max_run": "[o:ann=4]"}}, "PBS_ALL"),
        ({"q": {"resources_max": 4}}, "needs a resource's name"),
        ({"q": {"resources_max.walltime": "2d"}}, "such as 48:00:00"),
        ({"q": {"resources_max.mem": "lots"}}, "to be a size"),
        ({"q": {"priority": 1, "Priority": 2}}, "given twice"),
        ({"q": {"comment": "a\ndelete queue workq"}}, "qmgr cannot take"),
        ({"q": {"queue_type": "route"}}, "needs route_destinations"),
        ({"q": {"route_destinations": "workq"}}, "needs queue_type: Route"),
        ({"q": ROUTE}, "routes to short, which would not exist"),
        ({"q": {"max_user_run": 1}, "r": {"max_run": "[o:PBS_ALL=1]"}}, "only one style"),
    ],
)
def test_a_bad_queue_is_refused_before_any_is_made(site, run, declared, words):
    refused(site, run, words, pbs_queues={"good": {}, **declared})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"default_queue": "work"}, "would not exist.* Did you mean workq"),
        ({"scheduler_iteration": None}, "always has a value"),
        ({"node_group_key": "switch"}, "pbs_set_placement needs group_id"),
    ],
)
def test_a_bad_server_setting_is_refused(site, run, settings, words):
    refused(site, run, words, pbs_server_settings=settings, pbs_set_placement=True)


@given(st.sampled_from(sorted(QUEUE)), st.sampled_from(["", ".walltime"]), st.text("[]uo:=,1 e'\"\n;", max_size=9))
def test_any_value_is_refused_or_written_in_a_form_that_stays(name, resource, text):
    attributes = Attributes("queue")
    try:
        written = attributes.checked({name + resource: text}, "q")
    except MusterError:
        return
    assert "\n" not in "".join(filter(None, written.values()))
    assert attributes.checked(written, "q") == written


@pytest.mark.parametrize(
    ("short", "words"),
    [
        (None, "cannot be deleted: it holds job 1.head"),
        ({"partition": "p1"}, "another partition: it holds job 1.head"),
        ({"queue_type": "route", "route_destinations": "workq"}, "another queue_type: it holds job 1.head"),
        ({"started": False}, "job 1.head could not start.*qstop short"),
        ({"max_run": "[u:ann=0]"}, "Job 1.head alone is over max_run=0"),
        ({"max_user_run": 0}, "Job 1.head alone is over max_user_run=0"),
        ({"max_run_res.ncpus": "[u:PBS_GENERIC=3]"}, "Job 1.head alone is over max_run_res.ncpus=3"),
        ({"resources_available.ncpus": 2}, "Job 1.head alone is over resources_available.ncpus=2"),
    ],
)
def test_no_change_to_a_queue_strands_a_waiting_job(site, run, short, words):
    run(pbs_queues={"short": {}})
    site.server.submit("ann", ["true"], select="1:ncpus=4", queue="short")
    declared = {"other": {}} if short is None else {"other": {}, "short": short}
    refused(site, run, words, pbs_queues=declared)
    site.server.jobs.clear()
    assert run(pbs_queues=declared).changes


def test_a_limit_that_only_makes_a_job_wait_or_that_it_was_over_already_is_set(site, run):
    site.qmgr("set server resources_available.ncpus=8")
    for cpus in (4, 4, 16):
        site.server.submit("ann", ["true"], select=f"1:ncpus={cpus}")
    assert run(pbs_queues={"workq": {"max_run_res.ncpus": "[u:PBS_GENERIC=4]", "enabled": False}}).changes


def test_scheduling_goes_off_over_waiting_jobs_only_by_hand(site, run):
    site.server.submit("ann", ["true"])
    refused(site, run, "job 1.head could not start", pbs_server_settings={"scheduling": False})
    site.qmgr("set server scheduling=false")
    run(pbs_server_settings={"scheduling": False})
    assert site.server.settings["scheduling"] == "False"


def test_a_queue_stays_while_a_node_or_the_server_needs_it(site, run):
    run(pbs_queues={"short": {}}, pbs_server_settings={"default_queue": "short"})
    refused(site, run, "default_queue short would not exist", pbs_queues={})
    site.qmgr("set node n1 queue=short")
    refused(site, run, "n1 belongs to it", pbs_queues={}, pbs_server_settings={})


def test_a_job_in_a_routing_queue_keeps_its_ways_out(site, run):
    run(pbs_queues={"entry": ROUTE, "short": {}})
    site.server.submit("ann", ["true"], queue="entry", held=True)
    elsewhere = {**ROUTE, "route_destinations": "workq"}
    refused(site, run, "Job 1.head waits.*route_destinations", pbs_queues={"entry": elsewhere, "short": {}})
    refused(site, run, "resources_max.ncpus of short", pbs_queues={"entry": ROUTE, "short": {"resources_max.ncpus": 1}})
    assert run(pbs_queues={"entry": {**ROUTE, "route_destinations": "short,workq"}, "short": {}}).changes


def test_no_running_job_is_preempted(site, run):
    run(pbs_queues={"short": {}})
    site.server.jobs[site.server.submit("ann", ["true"])]["node"] = "n1"
    site.server.submit("bob", ["true"], queue="short")
    refused(site, run, "wait in short could preempt job 1.head", pbs_queues={"short": {"Priority": 150}})
    assert run(pbs_queues={"short": {"Priority": 149}}).changes
    site.qmgr('set sched preempt_prio="normal_jobs,server_softlimits"')
    refused(site, run, "job 1.head may be preempted", pbs_server_settings={"max_run_soft": "[u:ann=0]"})


def test_a_waiting_job_gets_no_placement_sets_that_it_may_not_fit(site, run):
    site.qmgr("set sched do_not_span_psets=true")
    site.server.submit("ann", ["true"], select="2:ncpus=1")
    refused(site, run, "job 1.head may fit no", pbs_server_settings={"node_group_enable": 1, "node_group_key": "note"})


def test_forgotten_queues_are_a_mass_removal(site, run):
    run(pbs_queues={f"q{number}": {} for number in range(6)})
    refused(site, run, "6 of 7 PBS queues", pbs_queues={})
    run(pbs_queues={}, cluster_allow_removals=True)
    assert list(queues(site)) == ["workq"]


def may_submit(site, *hosts):
    def tried(host):
        try:
            del site.server.jobs[site.server.submit("ann", ["true"], host=host)]
        except PbsError:
            return False
        return True

    return [host for host in hosts if tried(host)]


def test_the_clusters_hosts_may_submit_and_no_other(site, run):
    hosts = ("head", "n1", "login", "login.lab", "stranger")
    assert may_submit(site, *hosts) == ["head"]
    assert run(logins=["login"]).warnings == []
    assert may_submit(site, *hosts) == list(hosts[:4])
    site.ensure("absent", "n1")
    run()
    assert may_submit(site, *hosts) == ["head"]


def test_declared_hosts_add_to_the_clusters_and_to_the_sites_own(site, run):
    run(pbs_server_settings={"acl_hosts": ["desk"]})
    site.qmgr("set server acl_hosts+=theirs")
    run()
    assert may_submit(site, "n1", "desk", "theirs") == ["n1", "desk", "theirs"]
    run(pbs_server_settings={})
    assert may_submit(site, "n1", "desk", "theirs") == ["n1", "theirs"]


@pytest.mark.parametrize("sign", ["log", "hosts.equiv", "manager", "job"])
def test_an_outside_host_that_uses_the_server_is_not_shut_out_unasked(site, run, tmp_path, sign):
    if sign == "log":
        (tmp_path / "server_logs").mkdir()
        (tmp_path / "server_logs/20260101").write_text("Req;;Type 19 request received from ann@desk, sock=17\n")
    elif sign == "hosts.equiv":
        access.HOSTS_EQUIV.write_text("# ours\nn1\ndesk\n")
    elif sign == "manager":
        site.qmgr("set server managers=ann@desk")
    else:
        site.server.jobs[site.server.submit("ann", ["true"])]["host"] = "desk"
    outcome = run()
    assert (outcome.changes, "but desk uses the server too" in outcome.warnings[0]) == ([], True)
    run(pbs_server_settings={"acl_hosts": "desk"})
    assert may_submit(site, "n1", "desk", "stranger") == ["n1", "desk"]


def test_a_server_that_the_site_has_opened_to_all_stays_so_with_a_warning(site, run):
    site.qmgr("set server flatuid=true")
    outcome = run()
    assert (outcome.changes, "can submit as any user" in outcome.warnings[0]) == ([], True)
    run(pbs_server_settings={"acl_hosts": []})
    assert may_submit(site, "n1", "stranger") == ["n1"]


@pytest.mark.parametrize("key", ["flatuid", "acl_host_enable"])
def test_declaring_one_half_neither_opens_the_server_to_all_nor_shuts_the_cluster_out(site, run, key):
    run(pbs_server_settings={key: True})
    assert may_submit(site, "n1", "stranger") == ["n1"]


def test_a_login_host_that_the_sites_own_list_lacks_is_named(site, run):
    site.qmgr("set server flatuid=true,acl_host_enable=true,acl_hosts=*.lab")
    outcome = run(logins=["login", "desk"])
    assert (outcome.changes, "acl_hosts lacks desk. " in outcome.warnings[0]) == ([], True)


def test_our_flatuid_is_never_left_without_the_list_and_stays_off_once_switched_off(site, run):
    run()
    refused(site, run, "submit as any user", pbs_server_settings={"acl_host_enable": False})
    site.qmgr("set server flatuid=false")
    assert run().changes == []
    assert run(pbs_server_settings={"acl_host_enable": False, "flatuid": False}).warnings == []

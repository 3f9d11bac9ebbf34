"""Queues and parallel environments follow the inventory, and neither jobs nor the site's own settings suffer."""

import copy
import re
from contextlib import suppress

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import encode
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.client import GridEngine
from ansible_collections.muster.hpc.plugins.module_utils._engine.calls import reference
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining import removals
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.admission import Admission
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from ansible_collections.muster.hpc.plugins.module_utils._families.gridengine import attributes
from ansible_collections.muster.hpc.plugins.module_utils._families.gridengine.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.gridengine.nodes import GridEngineNodes
from ansible_collections.muster.hpc.plugins.module_utils._families.joining import prepare_head
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.gridengine import RECORDED, MasterWithSettings, attributes_in
from stand_ins.inventory import inventory_of
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

IN_QUEUE, OWNER = "<hard_req_queue>{}</hard_req_queue>", "<JB_owner>bob</JB_owner>"


def asks(name, value):
    return f'<hard_request name="{name}">{value}</hard_request>'


def parallel(name, slots):
    return f'<requested_pe name="{name}">{slots}</requested_pe><slots>{str(slots).partition("-")[0]}</slots>'


def described(queues=None, environments=None, compute=("n1", "n2"), **more):
    variables = {"gridengine_queue_settings": queues, "gridengine_parallel_environments": environments}
    variables = {**{key: value for key, value in variables.items() if value is not None}, **more}
    groups = {"gridengine_master": ["head"], "gridengine_compute": list(compute)}
    return FAMILY.describe(inventory_of(groups, variables)).hosts["head"]


class Killed(BaseException):
    pass


class Site(ScriptedRunner):
    def __init__(self):
        self.master, self.before_change = MasterWithSettings(), lambda: None
        super().__init__(**self.master.programs)
        self.queues, self.environments = self.master.settings, self.master.environments
        self.master.hosts |= {"n1": {}, "n2": {}}
        self.master.groups |= {"@allhosts": ["head", "n1", "n2"], "@one": ["n1"]}
        self.queues["all.q"]["slots"] = "0,[n1=2],[n2=2]"

    def run(self, command, *, changing=False, **options):
        if changing:
            self.before_change()
        return super().run(command, **options)

    def declare(self, queues=None, environments=None, dry_run=False, **more):
        machine = Machine(self, InstantClock(), dry_run=dry_run)
        return FAMILY.prepare_head(described(queues, environments, **more), machine)

    def forbid_changes(self):
        self.before_change = lambda: pytest.fail("Something was changed.")

    def refusal(self, queues=None, environments=None):
        self.forbid_changes()
        with pytest.raises(MusterError) as caught:
            self.declare(queues, environments)
        return str(caught.value)


@pytest.fixture(name="site")
def two_hosts(tmp_path, monkeypatch):
    site = Site()
    monkeypatch.setenv("PATH", f"{fake_prefix(tmp_path, site.programs)}/bin")
    monkeypatch.setattr(removals, "FOLDER", tmp_path)
    return site


def test_smp_and_mpi_are_there_by_default_until_null_takes_one_away(site):
    site.declare()
    assert {name: each["allocation_rule"] for name, each in site.environments.items()} == {
        "smp": "$pe_slots",
        "mpi": "$fill_up",
    }
    assert (site.queues["all.q"]["pe_list"], site.environments["mpi"]["control_slaves"]) == ("smp mpi", "TRUE")
    site.declare({"long.q": None}, {"smp": None, "pair": {"allocation_rule": 2}})
    assert {queue["pe_list"] for queue in site.queues.values()} == {"mpi pair"}
    assert list(site.environments) == ["mpi", "pair"]


def test_the_sites_own_environment_and_queue_stay_as_they_are(site):
    theirs = {**attributes_in(RECORDED / "new_pe.txt"), "pe_name": "mpi", "allocation_rule": "8"}
    site.environments["mpi"] = dict(theirs)
    site.queues["site.q"] = {**site.queues["all.q"], "qname": "site.q", "pe_list": "mpi"}
    site.declare({})
    site.declare({}, {"mpi": None})
    assert site.environments["mpi"] == theirs
    assert (site.queues["all.q"]["pe_list"], site.queues["site.q"]["pe_list"]) == ("smp", "mpi")
    site.queues["site.q"]["pe_list"] = "mpi smp"
    assert "pe_list of site.q names smp, which would not exist" in site.refusal({}, {"smp": None})


def test_what_is_dropped_is_taken_back_and_what_the_site_set_stays(site):
    site.declare()
    site.queues["all.q"] |= {"h_rt": "9:0:0,[n2=5]", "hostlist": "@allhosts n2"}
    before = copy.deepcopy(site.queues)
    site.declare({"all.q": {"h_rt": "1:0:0,[@one=2:0:0]", "hostlist": "@one", "pe_list": ["mpi"]}, "long.q": {}})
    assert site.queues["all.q"].items() >= {"h_rt": "1:0:0,[n2=5],[@one=2:0:0]", "hostlist": "@one n2"}.items()
    assert (site.queues["all.q"]["pe_list"], site.queues["all.q"]["slots"]) == ("mpi", "0,[n1=2],[n2=2]")
    assert not site.declare(None).changes
    site.declare({})
    assert site.queues == before


def test_a_value_that_the_master_prints_otherwise_is_no_change(site):
    site.declare({"low.q": {}})
    site.queues["all.q"] |= {
        "h_rt": "01:00:00,[n1.example.org=60]",
        "h_vmem": "1536M",
        "rerun": "TRUE",
        "complex_values": "arch=lx,disk=2048M",
        "subordinate_list": "slots=2(low.q:0:sr, all.q:1:sr)",
    }
    same = {"h_rt": "3600, [N1=0:1:0]", "h_vmem": "1.5G", "rerun": "true", "qtype": ["interactive", "batch"]}
    same |= {"complex_values": {"disk": "2G", "a": "lx"}, "subordinate_list": "slots=2(low.q,all.q:1)"}
    site.forbid_changes()
    assert not site.declare({"all.q": {**same, "s_rt": "infinity", "projects": []}, "low.q": {}}).changes


def test_check_mode_and_doctor_show_what_a_run_then_does(site, tmp_path):
    declared = {"all.q": {"h_rt": 60}, "gpu.q": {"hostlist": "@gpu"}}
    site.forbid_changes()
    preview = site.declare(declared, dry_run=True)
    findings = FAMILY.findings(None, described(declared), Machine(site, InstantClock()), None)
    assert not list(tmp_path.glob("*.json"))
    site.before_change = lambda: None
    assert site.declare(declared) == preview
    assert ("pe_list NONE\nh_rt INFINITY\n", "pe_list smp mpi\nh_rt 60\n") in [
        (each.before, each.after) for each in preview.diffs
    ]
    assert "The inventory asks Grid Engine to make the queue gpu.q. Run site.yml." in findings


@pytest.mark.parametrize(("compute", "members"), [(["n1"], ["head"]), (["head"], [])])
def test_a_new_group_has_the_master_only_if_that_runs_no_jobs(site, compute, members):
    site.declare({"gpu.q": {"hostlist": ["@gpu"]}}, compute=compute)
    assert site.master.groups["@gpu"] == members


def test_queues_that_suspend_each_other_come_and_go_together(site):
    site.declare({"a.q": {"subordinate_list": "b.q"}, "b.q": {"subordinate_list": "c.q=2"}, "c.q": {}})
    assert site.queues["b.q"]["subordinate_list"] == "c.q=2"
    site.declare({})
    assert list(site.queues) == ["all.q"]


@pytest.mark.parametrize("commands", range(5))
def test_a_closed_host_is_never_opened_by_a_queue_that_reaches_it_wherever_the_run_dies(site, commands):
    site.queues["site.q"] = {**site.queues["all.q"], "qname": "site.q", "hostlist": "@one", "slots": "4"}
    site.master.disabled.add("all.q@n2")
    declared, left = {"site.q": {"hostlist": "@allhosts"}, "new.q": {}}, iter(range(commands))

    def die():
        assert "site.q@n2" not in site.master.takes_jobs()
        if next(left, None) is None:
            raise Killed

    site.before_change = die
    with suppress(Killed):
        site.declare(declared)
    site.before_change = lambda: None
    site.declare(declared)
    assert site.master.disabled == {"all.q@n2", "site.q@n2", "new.q@n2"}
    assert {queue["initial_state"] for queue in site.queues.values()} == {"default"}


@pytest.mark.parametrize(
    ("job", "queues", "environments"),
    [
        (asks("h_rt", 7200), {"all.q": {"h_rt": "1:00:00"}}, {}),
        (asks("h_rt", "INFINITY"), {"all.q": {"h_rt": "1:00:00"}}, {}),
        (asks("h_rt", 7200) + asks("hostname", "n1"), {"all.q": {"h_rt": "[@one=60]"}}, {}),
        (asks("disk", "4G"), {"all.q": {"complex_values": {"disk": "2G"}}}, {}),
        (asks("arch", "lx*"), {"all.q": {"complex_values": {"arch": "sol"}}}, {}),
        (OWNER, {"all.q": {"user_lists": "staff"}}, {}),
        ("", {"all.q": {"qtype": "INTERACTIVE"}}, {}),
        ("", {"all.q": {"hostlist": "@empty"}}, {}),
        (IN_QUEUE.format("all.q@n2"), {"all.q": {"hostlist": "@one"}}, {}),
        (parallel("mp*", 2), {"all.q": {"pe_list": "smp"}}, {}),
        (parallel("mpi", 4), {"all.q": {"hostlist": "@one"}}, {}),
        (parallel("mpi", 4), {}, {"mpi": {"slots": 3}}),
        (parallel("mpi", 4), {}, {"mpi": {"allocation_rule": "$pe_slots"}}),
        (parallel("mpi", 3), {}, {"mpi": {"allocation_rule": 2}}),
        (parallel("mpi", 4), {}, {"mpi": {"allocation_rule": 1}}),
        (parallel("mpi", 64), {}, {"mpi": {"slots": 32}}),
        (parallel("mpi", 2) + OWNER, {}, {"mpi": {"user_lists": "staff"}}),
        (parallel("mpi", 2), {}, {"mpi": None}),
    ],
)
def test_a_change_that_would_strand_a_queued_job_is_refused(site, job, queues, environments):
    site.declare()
    site.master.jobs[9] = (None, job)
    assert "Queued job 9 could run nowhere" in site.refusal(queues, environments)


@pytest.mark.parametrize(
    ("job", "queues", "environments"),
    [
        (asks("h_rt", 3600), {"all.q": {"h_rt": "1:00:00"}}, {}),
        (asks("h_rt", 7200), {"all.q": {"h_rt": 60}, "long.q": {}}, {}),
        (asks("h_rt", 7200), {"all.q": {"h_rt": "60,[@one=INFINITY]"}}, {}),
        (IN_QUEUE.format("gone.q"), {"all.q": {"h_rt": 60}}, {}),
        ("<JB_owner>ada</JB_owner>", {"all.q": {"user_lists": "staff"}}, {}),
        (parallel("mpi", "3-4"), {}, {"mpi": {"allocation_rule": 2}}),
    ],
)
def test_a_change_that_leaves_a_job_a_place_or_finds_it_without_one_is_made(site, job, queues, environments):
    site.declare()
    site.master.jobs[9] = (None, job)
    assert site.declare(queues, environments).changes


def test_a_job_keeps_the_queue_that_alone_has_what_it_asks_for(site):
    site.declare({"disk.q": {"complex_values": {"disk": "9G"}}})
    site.queues["disk.q"]["slots"] = "0,[n1=2]"
    site.master.jobs[9] = (None, asks("disk", "1G"))
    assert "Queued job 9" in site.refusal({})


@pytest.mark.parametrize(
    ("queues", "environments", "words"),
    [
        ({}, {}, "Cannot delete the queue long.q: job 9 runs there"),
        ({"long.q": {"hostlist": "@one"}}, {}, "Cannot take hosts out of long.q: job 9 runs there"),
        (None, {"mpi": None}, "Cannot delete the parallel environment mpi: job 9"),
        (None, {"mpi": {"control_slaves": False}}, "Cannot change control_slaves of the parallel environment mpi: job"),
    ],
)
def test_a_running_job_keeps_its_queue_and_its_environment(site, queues, environments, words):
    site.declare({"long.q": {}})
    site.master.jobs[9] = ("n2", parallel("mpi", 2))
    assert words in site.refusal(queues, environments)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"user_lists": "staf"}, "names staf, which is no access list. Make it with qconf -au. Did you mean staff?"),
        ({"projects": "[n1=x]"}, "projects[n1] of all.q names x, which is no project"),
        ({"complex_values": {"nosuch": 1}}, "names nosuch, which is no complex"),
        ({"subordinate_list": "slots=2(x.q:0:sr)"}, "names x.q, which would not exist"),
        ({"h_rt": "[@one=1],[@allhosts=2]"}, "all.q would take no job on n1, where h_rt has overrides for two"),
    ],
)
def test_a_setting_that_the_master_would_not_take_is_refused_by_the_preview(site, settings, words):
    site.forbid_changes()
    head = encode(described({"all.q": settings}))
    with pytest.raises(MusterError, match=re.escape(words)):
        prepare_head(Machine(site, InstantClock()), reference(type(FAMILY)), head, previewing=True)


@pytest.mark.parametrize(
    ("queues", "environments", "words"),
    [
        ({"q": {"slots": 4}}, {}, "q in gridengine_queue_settings of head has slots.*gridengine_slots"),
        ({"q": {"h_vmen": "1G"}}, {}, "Did you mean h_vmem"),
        ({"q": {"h_rt": "1:30"}}, {}, "HH:MM:SS"),
        ({"q": {"h_rt": "1,[n1=2],[N1.x=3]"}}, {}, "each once"),
        ({"q": {"hostlist": ["n1"]}}, {}, "gridengine_hostgroups"),
        ({"q": {"initial_state": "enabled"}}, {}, "would lift a drain"),
        ({"q": {"prolog": "/bin/x\nslots 9"}}, {}, "one line"),
        ({"-dq": {}}, {}, "Start with a letter"),
        ({"q": 4}, {}, "Give a mapping"),
        ({}, {"mpi": {"allocation_rule": "fill_up"}}, r"\$fill_up"),
        ({}, {"mpi": {"pe_name": "x"}}, "no attribute that can be set"),
    ],
)
def test_a_bad_setting_is_refused_on_the_control_node(queues, environments, words):
    with pytest.raises(MusterError, match=words):
        described(queues, environments)


@given(
    st.sampled_from(sorted(attributes.QUEUE_KINDS)),
    st.lists(st.sampled_from([*"[]=, \n\\:", "1", "@g", "n1", "x=1", ",[n1=2]", ",[@g=x]", "NONE"]), max_size=5),
)
def test_a_value_is_refused_or_is_one_line_that_reads_back_the_same(key, words):
    with suppress(MusterError):
        declared = attributes.declared_queues({"q": {key: "".join(words)}}, "here", True)["q"]
        queue = attributes.assembled({"hostlist": "NONE", key: "1", **declared}, {}, [])
        assert "\n" not in queue[key]
        assert key == "hostlist" or attributes.flattened(queue).items() >= declared.items()


@pytest.mark.parametrize(
    ("job", "asked", "is_refused"),
    [
        (parallel("mpi", 4), {"complex_values": {"slots": 1}}, True),
        (parallel("mpi", 2), {"complex_values": {"slots": 1}}, False),
        (parallel("smp", 2), {"slots": 1}, True),
        (parallel("smp", 2), {"slots": 3}, False),
        (asks("disk", "3G"), {"complex_values": {"disk": "2G"}}, True),
        (asks("disk", "1G"), {"complex_values": {"disk": "2G"}}, False),
        (asks("disk", "1G"), {"complex_values": {"disk": None}}, True),
    ],
)
def test_hosts_do_not_shrink_below_what_a_queued_job_needs(site, job, asked, is_refused):
    site.declare()
    site.master.hosts |= {"n1": {"disk": "4G"}, "n2": {"disk": "4G"}}
    site.master.jobs[9] = (None, job)
    engine, removed = GridEngine(site, ""), removals.Removals.of("gridengine")
    nodes = GridEngineNodes(engine, lambda name: asked, Admission(check_dns=False), removed, "present")
    refusals = ["queued job 9 could run nowhere" in node.refusal for node in nodes.observe(["n1", "n2"])]
    assert refusals == [is_refused] * 2

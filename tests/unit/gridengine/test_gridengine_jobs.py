"""No change to the cell strands a job, or undoes what someone else did."""

import fcntl
from contextlib import suppress

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.client import GridEngine
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.admission import Admission
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.removals import Removals
from ansible_collections.muster.hpc.plugins.module_utils._engine.lifecycle import Step, Wanted, converge, plan
from ansible_collections.muster.hpc.plugins.module_utils._families.gridengine.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.gridengine.master import converge_complexes
from ansible_collections.muster.hpc.plugins.module_utils._families.gridengine.nodes import GridEngineNodes
from stand_ins.gridengine import Master
from stand_ins.inventory import inventory_of
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

IN_QUEUE, AS_MASTER = "<hard_req_queue>{}</hard_req_queue>", "<master_hard_req_queue>{}</master_hard_req_queue>"
ON_HOST, WITH_DISK = '<hard_request name="hostname">{}</hard_request>', '<hard_request name="disk">1G</hard_request>'


class Killed(BaseException):
    pass


class Site(ScriptedRunner):
    """Calls `before_change` before each command that changes something."""

    def __init__(self, folder):
        self.master, self.before_change = Master(), lambda: None
        super().__init__(**self.master.programs)
        fake_prefix(folder / "bin", self.programs)
        self.engine, self.removals = GridEngine(self, str(folder)), Removals(folder / "gridengine.json")

    def run(self, command, *, changing=False, **options):
        if changing:
            self.before_change()
        return super().run(command, **options)

    def nodes(self, state, **asked):
        return GridEngineNodes(self.engine, lambda name: asked, Admission(check_dns=False), self.removals, state)

    def ensure(self, state, *names, force=False, **asked):
        wanted = Wanted(state, force=force)
        return converge(self.nodes(state, **asked), names, wanted, InstantClock(), wait=None, dry_run=False)

    def add_queue(self, name, slots, *hosts):
        self.master.groups[f"@{name}"] = list(hosts)
        self.master.queues[f"{name}.q"] = (f"@{name}", {"": str(slots)})


def forbidden():
    pytest.fail("Something was changed.")


@pytest.fixture(name="site")
def two_hosts(tmp_path):
    site = Site(tmp_path)
    site.ensure("present", "n1", "n2", slots=2)
    return site


def test_a_host_that_a_reservation_holds_is_not_removed_by_force_or_by_the_autoscaler(site):
    site.master.reservations[4] = "all.q@n1.example.org"
    site.before_change = forbidden
    assert "reservation 4 holds it" in site.ensure("absent", "n1", force=True)["failed_nodes"]["n1"]
    nodes = site.nodes("drained")
    with pytest.raises(MusterError, match="reservation 4 holds it"):
        nodes.apply(Step.REPLACE, nodes.observe(["n1"]), "")


@pytest.mark.parametrize(
    "request_",
    [
        ON_HOST.format("n1|n2"),
        ON_HOST.format("n*"),
        IN_QUEUE.format("gpu.q"),
        IN_QUEUE.format("*@@gpu"),
        IN_QUEUE.format("all.q@n1") + IN_QUEUE.format("all.q@n2"),
        AS_MASTER.format("gpu.q"),
    ],
)
def test_the_last_hosts_that_a_queued_job_asks_for_are_not_removed(site, request_):
    site.add_queue("gpu", 1, "head", "n1", "n2")
    site.master.queues["gpu.q"][1]["head"] = "0"
    site.master.jobs[9] = (None, request_)
    site.before_change = forbidden
    failed = site.ensure("absent", "n1", "n2", force=True)["failed_nodes"]
    assert all("queued job 9 would have no host left" in failed[name] for name in ("n1", "n2"))
    assert ("n1", Step.REMOVE) in plan(site.nodes("absent").observe(["n1"]), Wanted("absent"))


def test_a_host_is_not_removed_once_another_run_has_resumed_it(site):
    site.ensure("drained", "n1")
    slow = site.nodes("absent")
    planned = slow.observe(["n1"])
    site.ensure("online", "n1")
    site.master.jobs[9] = ("n1", "")
    site.before_change = forbidden
    with pytest.raises(MusterError, match="changed by someone else"):
        slow.apply(Step.REMOVE, planned, "")


@pytest.mark.parametrize("fields", [None, {"consumable": "NO"}, {"type": "INT"}, {"requestable": "NO"}])
@pytest.mark.parametrize("host", [None, "n1"])
def test_a_complex_that_a_job_asks_for_keeps_its_meaning(site, fields, host):
    site.master.jobs[9] = (host, WITH_DISK)
    assert converge_complexes(site.engine, {"disk": {"urgency": "5"}}, site.removals.lock, False)["changed"]
    site.before_change = forbidden
    with pytest.raises(MusterError, match="the complex disk: job 9 asks for it"):
        converge_complexes(site.engine, {"disk": fields}, site.removals.lock, False)


def test_the_list_of_complexes_is_read_and_replaced_under_one_lock(site):
    def qconf(arguments, environment):
        with site.removals.lock.open() as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return site.master.qconf(arguments, environment)

    site.programs["qconf"] = qconf
    assert converge_complexes(site.engine, {"new": {"type": "INT"}}, site.removals.lock, False)["changed"]


@pytest.mark.parametrize("name", ["n2", "n3"], ids=["a host that has joined", "a new host"])
def test_a_queue_that_an_admin_disabled_is_never_opened_by_a_host_that_enters_it(site, name):
    site.add_queue("gpu", 4, "n1")
    site.master.disabled.add("gpu.q@n1")
    opened = []
    site.before_change = lambda: opened.append(f"gpu.q@{name}" in site.master.takes_jobs())
    result = site.ensure("present", name, slots=2, hostgroups=["@allhosts", "@gpu"])
    assert not any(opened)
    assert site.master.takes_jobs() == {"all.q@n1", "all.q@n2", f"all.q@{name}"}
    assert site.master.slots()[f"gpu.q@{name}"] == 2
    assert "disabled gpu.q on every host" in result["warnings"][0]


def test_our_drain_of_a_queues_only_host_does_not_close_it_for_the_next(site):
    site.add_queue("gpu", 4, "n1")
    site.ensure("drained", "n1")
    site.ensure("present", "n3", hostgroups=["@gpu"])
    assert "gpu.q@n3" in site.master.takes_jobs()


@pytest.mark.parametrize("commands", range(5))
def test_slots_that_a_killed_run_left_at_0_are_restored_by_the_next(site, commands):
    site.add_queue("gpu", 4, "n2")
    site.ensure("drained", "n1")
    left = iter(range(commands))

    def die():
        if next(left, None) is None:
            raise Killed

    site.before_change = die
    with suppress(Killed):
        site.ensure("present", "n1", hostgroups=["@gpu"])
    site.before_change = lambda: None
    site.ensure("present", "n1", hostgroups=["@gpu"])
    assert (site.master.slots()["gpu.q@n1"], "gpu.q@n1" in site.master.disabled) == (4, True)


def test_site_yml_keeps_the_slots_that_were_set_by_hand_unless_the_inventory_gives_some(site):
    def site_yml(**variables):
        groups = {"gridengine_master": ["head"], "gridengine_compute": ["head", "n1", "n2"]}
        asked = FAMILY.describe(inventory_of(groups, variables)).hosts["n1"].node.options
        site.ensure("present", "head", "n1", "n2", **{"slots": 8, **asked})
        return site.master.slots()

    site.add_queue("serial", 1, "n2")
    site.add_queue("spare", 5, "n2")
    site.master.queues["spare.q"][1]["@spare"] = "0"
    site.master.queues["all.q"][1]["n1"] = "0"
    assert site_yml() == {"all.q@head": 8, "all.q@n1": 0, "all.q@n2": 2, "serial.q@n2": 1, "spare.q@n2": 0}
    assert set(site_yml(gridengine_slots=3).values()) == {3}

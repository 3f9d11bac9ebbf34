"""Slurm's cycle over several VM sizes, dynamic nodes and two controllers. Scenario `autoscale` has the real Slurm."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.hostlist import expand
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.client import CycleCloud
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.client import Slurm
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import JOB_FIELDS
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.assembly import run_cycle
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import Settings
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.slurm_cycle import SlurmScaler
from stand_ins.burst import LOGIN, Wire
from stand_ins.cyclecloud import Cloud
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

F2, F8, D2 = "Standard_F2s_v2", "Standard_F8s_v2", "Standard_D2s_v5"
ASLEEP, WAKING = "IDLE+CLOUD+POWERED_DOWN", "ALLOCATED+CLOUD+POWERING_UP"


def array(*sizes, **slurm):
    return {"sizes": list(sizes), "Configuration": {"slurm": {"hpc": False, **slurm}}}


class Site:
    """Its slurmctld shows `nodes`, and only writes down what it is told of their states."""

    def __init__(self, folder, **arrays):
        self.folder, self.clock = folder, InstantClock()
        self.cloud = Cloud("c", arrays, "s3cret", now=self.clock.now)
        self.nodes, self.told, self.has_waiting_job, self.controllers = {}, [], False, {"head": "UP"}

    def show(self, names, state, reason="", features="cloud"):
        self.nodes |= dict.fromkeys(expand(names), (state, reason, features))

    def scaler(self, host="head"):
        settings = Settings.of({**LOGIN, "valid_hostnames": ".+"}, "it")
        runner = ScriptedRunner(scontrol=self._scontrol, squeue=self._squeue)
        slurm = Slurm(Installation(runner, prefix=fake_prefix(self.folder, ["scontrol", "squeue"])))
        cloud = CycleCloud(settings.connection(), Wire(self.cloud))
        return SlurmScaler(settings, cloud, self.clock, self.folder / f"{host}.json", list, slurm, lambda: host)

    def cycle(self, seconds=15):
        self.clock.sleep(seconds)
        self.told, self.last = [], self.scaler()
        self.last.cycle(dry_run=False)
        return self.told

    @property
    def sizes(self):
        return {name: vm["MachineType"] for name, vm in self.cloud.nodes.items() if vm["TargetState"] == "Started"}

    def _squeue(self, arguments, environment):
        if not self.has_waiting_job or "--states=CONFIGURING" in arguments:
            return ""
        separator = arguments[-1].split(":")[1].partition(",")[0]
        shown = {"JobID": "1", "State": "PENDING", "Partition": "all"}
        return "".join(shown.get(name, "") + separator for name in JOB_FIELDS)

    def _scontrol(self, arguments, environment):
        if arguments == ["ping"]:
            listed = zip(("primary", "backup"), self.controllers.items())
            return "".join(f"Slurmctld({role}) at {host} is {state}\n" for role, (host, state) in listed)
        if arguments == ["show", "config"]:
            hosts = "".join(f"SlurmctldHost[{at}] = {host}\n" for at, host in enumerate(self.controllers))
            return f"SLURM_VERSION = 24.11.5\n{hosts}"
        if "show" in arguments:
            return "".join(
                f"NodeName={name} State={state} Partitions=all AvailableFeatures={features}\n   Reason={reason}\n"
                for name, (state, reason, features) in self.nodes.items()
            )
        verb, names, change = [*arguments, ""][:3]
        if not change.startswith("NodeAddr"):
            self.told.append(f"{names.partition('=')[2]} {change.removeprefix('State=') or verb}")
        return ""


@pytest.mark.parametrize("server_tells", [True, False])
@pytest.mark.parametrize("hpc", [True, False])
def test_a_node_whose_size_azure_lacks_keeps_its_job_and_gets_the_next_size(tmp_path, server_tells, hpc):
    site = Site(tmp_path, htc=array(F2, F8, hpc=hpc))
    vars(site.cloud).update(sold_out={F2}, tells_capacity_failures=server_tells)
    site.show("htc-[1-2]", WAKING)
    site.show("htc-3", ASLEEP)
    assert (site.cycle(), site.sizes) == ([], {"htc-1": F2, "htc-2": F2})
    assert (site.cycle(), site.sizes) == ([], {})
    assert (site.cycle(), site.sizes) == ([], {"htc-1": F8, "htc-2": F8})


def test_the_pause_outlasts_a_failed_vm_that_is_slow_to_go(tmp_path):
    site = Site(tmp_path, htc=array(F2, D2))
    vars(site.cloud).update(sold_out={F2}, stop_seconds=1000)
    site.show("htc-1", WAKING)
    for _cycle in range(5):
        site.cycle(400)
    assert site.sizes == {"htc-1": D2}


def test_a_placement_group_keeps_to_one_size(tmp_path):
    site = Site(tmp_path, hpc=array(F2, D2, hpc=True))
    site.cloud.add("hpc-1", "hpc", MachineType=D2, PlacementGroupId=f"{D2}_pg0")
    site.show("hpc-1", "ALLOCATED+CLOUD")
    site.show("hpc-2", WAKING)
    site.cycle()
    assert site.cloud.nodes["hpc-2"]["PlacementGroupId"] == f"{D2}_pg0"


def test_with_no_size_that_fits_the_job_is_sent_to_another_array_until_the_pause_is_over(tmp_path):
    site = Site(tmp_path, big=array(F8, F2), other=array(D2))
    site.cloud.sold_out = {F8}
    site.show("big-1", WAKING)
    site.show("big-[2-3],other-1", ASLEEP)
    site.cycle()
    assert site.cycle() == ["big-[2-3] DRAIN", "big-1 DOWN", "big-1 POWER_DOWN_FORCE"]
    site.show("big-[1-3]", f"{ASLEEP}+DRAIN", "muster: autoscale: Azure lacked capacity")
    assert (site.cycle(), site.cycle(290), site.sizes) == ([], [], {})
    assert site.cycle() == ["big-[1-3] RESUME"]


def test_a_full_quota_drains_idle_nodes_only_while_a_job_waits(tmp_path):
    site = Site(tmp_path, htc=array(F2))
    site.cloud.quota_cores = 0
    site.show("htc-1", ASLEEP)
    assert site.cycle() == []
    site.has_waiting_job = True
    assert site.cycle() == ["htc-1 DRAIN"]
    site.show("htc-1", f"{ASLEEP}+DRAIN", "muster: autoscale: no room")
    assert site.cycle() == []
    site.cloud.quota_cores = 2
    assert site.cycle() == ["htc-1 RESUME"]


def test_two_families_with_equal_quotas_each_get_their_own(tmp_path):
    site = Site(tmp_path, f=array(F2), d=array(D2))
    site.cloud.family_cores = 4
    site.show("f-[1-2],d-[1-2]", WAKING)
    assert (site.cycle(), len(site.sizes)) == ([], 4)


def test_a_node_goes_down_on_cycleclouds_word_where_the_two_are_one_family(tmp_path):
    site = Site(tmp_path, a=array(F2), b=array(F8))
    site.cloud.family_cores = 8
    site.show("a-1,b-1", WAKING)
    assert (site.cycle(), site.last.faults) == ([], ["CycleCloud did not create b-1 (Quota or limit reached)."])
    assert site.cycle() == ["b-1 DOWN", "b-1 POWER_DOWN_FORCE"]


def test_a_vm_that_the_other_controller_has_just_made_pauses_nothing(tmp_path):
    site = Site(tmp_path, htc=array(F2))
    site.show("htc-1", WAKING)
    plan = (slower := site.scaler("spare")).look()
    site.cycle()
    slower.carry_out(plan.actions)
    assert (slower.faults, slower.memory.pauses, site.sizes) == ([], {}, {"htc-1": F2})


@pytest.mark.parametrize(
    ("features", "size"),
    [("dyn", F2), ("dyn,standard_f8S_V2", F8), ("dyn,Standard_Nothing", F2), (f"big,{D2}", D2), (F8, None)],
)
def test_a_dynamic_node_gets_the_size_that_it_has_as_a_feature(tmp_path, features, size):
    old_style = '-Z --conf "Feature=big,more"'
    site = Site(tmp_path, one=array(F2, F8, dynamic_feature="dyn"), two=array(F8, D2, dynamic_config=old_style))
    site.show("Any7", f"{WAKING}+DYNAMIC_NORM", features=features)
    site.cycle()
    assert (site.sizes.get("Any7"), site.last.faults) == (size, [])
    site.cycle()
    assert ("is no size of one" in str(site.last.warnings)) == ("Nothing" in features)


def test_a_node_that_a_vm_registered_goes_with_that_vm_and_a_machine_on_premises_is_left(tmp_path):
    site = Site(tmp_path, dynamic=array(F2, dynamic_feature="dyn"))
    site.cloud.add("dynamic-1", "dynamic")
    site.show("local", "IDLE+DYNAMIC_NORM", features="dyn")
    assert (site.cycle(), list(site.sizes)) == ([], ["dynamic-1"])
    site.show("dynamic-1", "IDLE+DYNAMIC_NORM+POWERING_DOWN", features=f"dyn,{F2},cloud")
    assert (site.cycle(), site.sizes) == ([], {})
    assert site.cycle() == ["dynamic-1 delete"]


def test_a_vm_whose_dynamic_node_was_deleted_is_named(tmp_path):
    site = Site(tmp_path, dynamic=array(F2, dynamic_feature="dyn"))
    site.show("d1", f"{WAKING}+DYNAMIC_NORM", features="dyn")
    site.cycle()
    del site.nodes["d1"]
    site.cycle()
    assert (list(site.sizes), "no node for the VM d1" in site.last.warnings[0]) == (["d1"], True)


@pytest.mark.parametrize(
    ("primary", "host", "acts"),
    [("UP", "head.example.org", True), ("UP", "spare", False), ("DOWN", "head", False), ("DOWN", "SPARE", True)],
)
def test_only_the_active_controller_scales(tmp_path, primary, host, acts):
    site = Site(tmp_path, htc=array(F2))
    site.controllers = {"head": primary, "spare": "UP"}
    site.show("htc-1", WAKING)
    result = run_cycle(site.scaler(host), dry_run=False)
    assert (bool(site.sizes), "is the active controller" in str(result["warnings"])) == (acts, not acts)

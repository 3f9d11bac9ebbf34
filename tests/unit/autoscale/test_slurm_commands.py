"""Which of Slurm's nodes each command touches. Scenario `autoscale` shows what real Slurm makes of it."""

import io
import json

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._cli import scale, scale_commands
from ansible_collections.muster.hpc.plugins.module_utils._cli.main import main
from ansible_collections.muster.hpc.plugins.module_utils._core.hostlist import expand, fold
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.client import CycleCloud
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.client import Slurm
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.slurm_cycle import SlurmScaler
from stand_ins.burst import LOGIN, Wire
from stand_ins.cyclecloud import Cloud
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

ASLEEP, UP = "IDLE+CLOUD+POWERED_DOWN", "IDLE+CLOUD"


class Controller:
    """It shows `nodes`, and only writes down what it is told of them."""

    def __init__(self, folder):
        self.folder, self.clock, self.version = folder, InstantClock(), "24.11.5"
        arrays = {"hpc": {"maxCount": 3}, "htc": {"maxCount": 2, "Configuration": {"slurm": {"hpc": False}}}}
        self.cloud = Cloud("c", arrays, "s3cret", now=self.clock.now)
        self.nodes = {"c1": ("IDLE", ""), **dict.fromkeys(expand("hpc-[1-3],htc-[1-2]"), (ASLEEP, ""))}
        self.excluded, self.told = {"c1"}, []
        (folder / "autoscale.json").write_text(json.dumps({**LOGIN, "muster": {"scheduler": "slurm"}}))

    def scaler(self, settings, *others):
        runner = ScriptedRunner(scontrol=self.scontrol, squeue=lambda *given: "")
        slurm = Slurm(Installation(runner, prefix=fake_prefix(self.folder, ["scontrol", "squeue"])))
        cloud = CycleCloud(settings.connection(), Wire(self.cloud))
        return SlurmScaler(settings, cloud, self.clock, self.folder / "timers.json", list, slurm=slurm)

    def scontrol(self, arguments, environment):
        if arguments == ["show", "config"]:
            return f"SLURM_VERSION = {self.version}\nSuspendExcNodes = {fold(self.excluded)}\n"
        if "show" in arguments:
            return "".join(
                f"NodeName={name} CPUTot=2 State={state} Partitions={name[:3]}\n   Reason={reason}\n"
                for name, (state, reason) in self.nodes.items()
                if arguments[-1] in ("nodes", name)
            )
        key, _equals, names = arguments[1].partition("=")
        if key.startswith("SuspendExcNodes"):
            change = {"+": self.excluded.update, "-": self.excluded.difference_update}[key[-1]]
            change(expand(names))
        else:
            self.told.append(f"{names} {arguments[2].removeprefix('State=')}")
        return ""

    def scale(self, line, status=0):
        command, *arguments = line.split()
        out = io.StringIO()
        assert main(["scale", command, "-c", str(self.folder / "autoscale.json"), *arguments], out, out) == status
        return out.getvalue()

    def start(self, name, state=UP, reason="", **fields):
        self.nodes[name] = (state, reason)
        self.cloud.add(name, name[:3], **fields)


@pytest.fixture(name="slurm")
def controller(tmp_path, monkeypatch):
    own = Controller(tmp_path)
    monkeypatch.setattr(scale_commands, "scaler_for", own.scaler)
    return own


@pytest.mark.parametrize("command", ["resume", "suspend", "resume_fail", "keep_alive", "restart", "wait_for_resume"])
def test_a_static_or_unknown_node_in_the_list_stops_the_command(slurm, command):
    slurm.start("hpc-1")
    assert "no cloud node c1,hpc-9" in slurm.scale(f"{command} --node-list hpc-[1-2,9],c1", status=1)
    assert (slurm.told, slurm.excluded) == ([], {"c1"})


def test_slurmctlds_hook_needs_no_settings_and_only_wakes_the_cycle(tmp_path, monkeypatch):
    monkeypatch.setattr(scale, "WAKE_PATH", tmp_path / "wake")
    assert main(["scale", "suspend", "hpc-[1-2]"], io.StringIO(), io.StringIO()) == 0
    assert (tmp_path / "wake").exists()


def test_resume_powers_up_only_what_is_powered_down(slurm):
    slurm.start("hpc-1")
    slurm.scale("resume --node-list hpc-[1-3] --no-wait")
    assert slurm.told == ["hpc-[2-3] POWER_UP"]


def test_wait_for_resume_ends_and_names_each_node_that_is_not_up(slurm):
    slurm.start("hpc-1")
    slurm.start("hpc-2", f"{UP}+POWERING_UP")
    slurm.nodes["hpc-3"] = ("DOWN+CLOUD+POWERED_DOWN", "no quota")
    slurm.scale("wait_for_resume --node-list hpc-1")
    said = slurm.scale("wait_for_resume --node-list hpc-[1-3]", status=1)
    assert ("hpc-2 is not up after 1800 s" in said, "hpc-3 is not up (no quota)" in said) == (True, True)


@pytest.mark.parametrize("command", ["suspend", "resume_fail"])
def test_suspend_forces_nothing_and_leaves_a_reason_and_a_kept_node(slurm, command):
    slurm.start("hpc-1", "ALLOCATED+CLOUD")
    slurm.start("hpc-2", f"{UP}+DRAIN", "bad disk")
    slurm.start("hpc-3", KeepAlive=True)
    slurm.start("htc-1")
    slurm.scale("keep_alive --node-list htc-1")
    assert "hpc-3,htc-1 is kept alive" in slurm.scale(f"{command} --node-list *", status=1)
    assert slurm.told == ["hpc-1 DRAIN", "hpc-[1-2] POWER_DOWN"]


def test_return_to_idle_leaves_an_admins_node_and_one_with_a_vm(slurm):
    down = "DOWN+CLOUD+POWERED_DOWN"
    slurm.nodes |= {"hpc-1": (down, "ResumeTimeout reached"), "hpc-2": (down, "too dear")}
    slurm.start("hpc-3", down, "ResumeTimeout reached")
    assert "hpc-2 stays out" in slurm.scale("return_to_idle --terminate-zombie-nodes")
    assert slurm.told == ["hpc-1 RESUME"]


def test_keep_alive_adds_removes_and_sets_and_never_lets_a_static_node_go(slurm):
    for flags, kept in (("hpc-[1-2]", "hpc-[1-2]"), ("hpc-1 -r", "hpc-2"), ("htc-1 -s", "htc-1")):
        assert slurm.scale(f"keep_alive --node-list {flags}") == f"Kept alive: {kept}\n"
        assert slurm.excluded == {"c1", *expand(kept)}


def test_keep_alive_outlasts_a_reconfigure(slurm):
    slurm.start("hpc-1")
    slurm.scale("keep_alive --node-list hpc-1")
    slurm.excluded = {"c1"}
    slurm.scale("autoscale")
    assert slurm.excluded == {"c1", "hpc-1"}


def test_keep_alive_on_an_old_slurm_names_the_setting(slurm):
    slurm.version = "22.05.8"
    assert "SuspendExcNodes in slurm_conf" in slurm.scale("keep_alive --node-list hpc-1", status=1)


def test_a_node_that_cannot_be_drained_is_not_restarted(slurm):
    slurm.start("hpc-1")
    assert "could not be drained" in slurm.scale("restart -n hpc-1", status=1)
    assert not slurm.cloud.operations


def test_the_topology_has_every_node_and_a_switch_for_each_placement_group(slurm, tmp_path):
    lines = ["SwitchName=hpc-Standard_F2s_v2_pg0 Nodes=hpc-[1-3]", "SwitchName=htc Nodes=htc-[1-2]"]
    assert slurm.scale("topology").splitlines() == [*lines, "SwitchName=static Nodes=c1"]
    slurm.scale(f"topology -v -t -p hpc -o {tmp_path}/topology.conf")
    assert (tmp_path / "topology.conf").read_text().splitlines() == lines[:1]
    assert "slurm_topology_conf" in slurm.scale("topology -n -p hpc -s 2", status=1)


def test_partitions_prints_the_nodes_and_partitions_of_the_arrays(slurm):
    firsts = [line.split()[0] for line in slurm.scale("partitions --allow-empty").splitlines()]
    assert {"PartitionName=hpc", "PartitionName=htc"} < set(firsts)
    names = [name for each in firsts if each.startswith("NodeName=") for name in expand(each[9:])]
    assert fold(names) == "hpc-[1-3],htc-[1-2]"


def test_accounting_info_has_azslurms_fields(slurm):
    slurm.start("hpc-1")
    place = {"name": "hpc-1", "location": "westeurope", "vm_size": "Standard_F2s_v2", "spot": False, "nodearray": "hpc"}
    size = {"cpus": 2, "pcpu_count": 2, "vcpu_count": 2, "gpu_count": 0, "memgb": 4.0}
    assert json.loads(slurm.scale("accounting_info --node-name hpc-1")) == [place | size]
    assert json.loads(slurm.scale("accounting_info --node-name hpc-2")) == []


def test_a_restart_does_not_reword_an_admins_down(slurm):
    slurm.start("hpc-1", "DOWN+CLOUD", "bad disk")
    slurm.scale("restart -n hpc-1 --timeout 1", status=1)
    assert (slurm.told, len(slurm.cloud.operations)) == ([], 1)


def test_a_node_that_its_vm_registered_is_a_cloud_node_too(slurm):
    slurm.nodes["Dyn-1"] = ("IDLE+DYNAMIC_NORM AvailableFeatures=dyn,cloud", "")
    slurm.scale("keep_alive --node-list Dyn-1")
    assert "Dyn-1 is kept alive" in slurm.scale("suspend --node-list Dyn-1", status=1)
    del slurm.nodes["Dyn-1"]
    assert slurm.scale("keep_alive --node-list hpc-1") == "Kept alive: hpc-1\n"

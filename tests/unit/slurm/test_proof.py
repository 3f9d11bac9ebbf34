"""Proving a change, going back, and what a killed run leaves. The lab has the same on real daemons."""

import os
import re
import socket
from contextlib import nullcontext
from itertools import count

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.hostlist import expand
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import applying, timeline
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import load_record
from stand_ins.controller import NODE, Controller

pytestmark = pytest.mark.usefixtures("shadow")
BAD, FINE = {"Prolog": "/bin/false"}, {"KillWait": 41}


class Killed(BaseException):
    pass


class Cluster(Controller):
    """Its nodes take what slurmctld has loaded. A job under /bin/false as Prolog fails, and drains its node."""

    def __init__(self, folder, port):
        super().__init__(folder)
        self.conf["SlurmdPort"] = port
        self.loaded, self.loads, self.partitions, self.tried = "", 0, {}, []
        self.nodes = {name: {"State": "IDLE", "Reason": "", "CPUAlloc": 0} for name in ("c1", "c2")}
        self.reply_to_reconfigure, self.started, self.reloads = "", {}, lambda name: True
        self.on_load, self.srun, self.steps_left = lambda: None, None, None
        self.was_open_on_bad_files, self.seen, self.last_job = False, "", ""
        for name in ("timeout", "scancel", "srun"):
            (folder / "bin" / name).touch(mode=0o755)
        self.runner.programs.update(timeout=self._srun, scancel=lambda *call: "")
        for name, program in self.runner.programs.items():
            self.runner.programs[name] = self._mortal(program)
        self.configure(controllers=self.controllers, conf=self.conf, nodes={"c[1-2]": NODE})
        (folder / "state/job_state").touch()
        self.home, self.loads = folder / "state/muster", 0

    def _mortal(self, program):
        def run(*call):
            if self.steps_left is not None:
                self.steps_left -= self._has_changed()
                if self.steps_left < 0:
                    raise Killed
            reply = program(*call)
            self.was_open_on_bad_files |= "/bin/false" in self.loaded and self.partitions.get("batch") == "UP"
            return reply

        return run

    def _has_changed(self):
        files = [path.read_text() for path in (self.conf_file, *self.home.glob("*.json"))]
        earlier, self.seen = self.seen, repr((files, self.loads, self.partitions, self.nodes, self.tried))
        return earlier != self.seen

    def _scontrol(self, arguments, environment):
        given = dict(word.split("=", 1) for word in arguments if "=" in word)
        if arguments[0] == "reconfigure":
            self._load()
            return self.reply_to_reconfigure
        if arguments[0] == "delete":
            del self.partitions[given["PartitionName"]]
        elif "PartitionName" in given:
            self.partitions[given["PartitionName"]] = given.get("State", "UP")
        elif "NodeName" in given:
            drained = {"State": "IDLE+DRAIN", "Reason": given.get("Reason", "").strip('"')}
            for name in expand(given["NodeName"]):
                self.nodes[name] |= drained if given["State"] == "DRAIN" else {"State": "IDLE", "Reason": ""}
        elif arguments[-1] == "partitions":
            return "".join(
                f"PartitionName={name} State={state} Nodes=c[1-2]\n" for name, state in self.partitions.items()
            )
        elif {"node", "nodes"} & set(arguments):
            return "".join(self._shown(name) for name in self.nodes if arguments[-1] in (name, "nodes"))
        elif arguments[-1] == "config":
            with open(environment["SLURM_CONF"], encoding="utf-8") as stream:  # noqa: PTH123
                return f"HASH_VAL = {'Match' if stream.read() == self.loaded else 'Different'}\n"
        return super()._scontrol(arguments, environment)

    def _load(self):
        self.loaded, self.loads = self.conf_file.read_text(), self.loads + 1
        names = re.findall(r"(?m)^PartitionName=(\S+)", self.loaded)
        self.partitions = {name: self.partitions.get(name, "UP") for name in names}
        for name, node in self.nodes.items():
            self.started[name] = self.started.get(name, 1) + self.reloads(name)
            node["State"] = node["State"].removesuffix("+INVALID_REG")
            if re.search(rf"NodeName={name} .*TmpDisk=999", self.loaded):
                node |= {"State": "IDLE+DRAIN+INVALID_REG", "Reason": "Low TmpDisk"}
        self.on_load()

    def _shown(self, name):
        node = self.nodes[name]
        return (
            f"NodeName={name} NodeAddr=127.0.0.1 CPUTot=2 CPUAlloc={node['CPUAlloc']} RealMemory=1000 Version=24.11.5\n"
            f" State={node['State']} Partitions=batch SlurmdStartTime={self.started.get(name, 1)}\n"
            f" Reason={node['Reason']}\n"
        )

    def _srun(self, arguments, environment):
        given = dict(word.split("=", 1) for word in arguments if "=" in word)
        assert self.partitions[given["--partition"]] == "UP"
        node = given["--nodelist"]
        self.tried.append(node)
        self.last_job = f"{len(self.tried)}|{node}|muster-proof|muster-proof\n"
        if self.srun:
            return self.srun(node)
        if "/bin/false" not in self.loaded:
            return ""
        self.nodes[node] |= {"State": "IDLE+DRAIN", "Reason": "Prolog error"}
        return Reply(1, stderr="srun: error: Job prolog failed")

    def _squeue(self, arguments, environment):
        return self.last_job if arguments[-1].endswith("%P|%j") else super()._squeue(arguments, environment)

    def turn_away(self, node):
        self.last_job = ""
        return Reply(1, stderr="srun: error: Give an account")

    @property
    def last_entry(self):
        return timeline.read(self.home, timeline.numbers_in(self.home)[-1])

    def is_at_rest_without(self, text):
        recorded = load_record(self.home).files["slurm.conf"]
        assert recorded == self.loaded == self.conf_file.read_text()
        assert self.partitions == {"batch": "UP"}
        assert not (self.home / "unfinished.json").exists()
        return text not in recorded


@pytest.fixture
def cluster(tmp_path):
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as slurmd:
        yield Cluster(tmp_path, slurmd.getsockname()[1])


def test_a_fine_change_is_loaded_once_and_proven_by_one_job(cluster):
    assert cluster.configure(conf=FINE)["warnings"] == []
    assert (cluster.loads, cluster.tried) == (1, ["c1"])
    assert not cluster.is_at_rest_without("KillWait=41")
    assert (cluster.last_entry.ending, cluster.last_entry.names) == ("applied", ["KillWait"])
    assert "A tiny job ran on c1" in cluster.last_entry.proof


def test_a_prolog_that_fails_is_rolled_back_before_any_other_job_can_start(cluster):
    with pytest.raises(MusterError, match=r"a job failed on c\[1-2\] .*Prolog error.* put back and is live"):
        cluster.configure(conf=BAD)
    assert cluster.is_at_rest_without("/bin/false")
    assert not cluster.was_open_on_bad_files
    assert [node["State"] for node in cluster.nodes.values()] == ["IDLE", "IDLE"]
    assert cluster.last_entry.ending == "rolled back"


@pytest.mark.parametrize("reason", ["", "bad DIMM"])
def test_a_node_that_becomes_invalid_is_as_it_was_after_the_rollback(cluster, reason):
    cluster.nodes["c2"] |= {"State": "IDLE+DRAIN", "Reason": reason} if reason else {}
    before = {name: dict(node) for name, node in cluster.nodes.items()}
    nodes = {"c1": {"resolve": False, "conf": {"TmpDisk": 9991}}, "c2": {"resolve": False, "conf": {"TmpDisk": 9992}}}
    with pytest.raises(MusterError, match=r"found c\S+ invalid \(Low TmpDisk\)"):
        cluster.configure(nodes=nodes)
    assert cluster.nodes == before


@pytest.mark.parametrize(("reason", "stays"), [("", False), ("Low CPUs", True)])
def test_a_reshaped_node_may_show_too_little_for_now_and_nothing_else(cluster, reason, stays):
    def register():
        if "CPUs=4" in cluster.loaded:
            cluster.nodes["c2"].update(State="IDLE+DRAIN+INVALID_REG", Reason=reason)

    cluster.on_load = register
    with nullcontext() if stays else pytest.raises(MusterError, match="found c2 invalid"):
        cluster.configure(nodes={"c2": {"resolve": False, "conf": {"CPUs": 4}}})
    assert ("CPUs=4" in cluster.loaded) == stays
    assert stays or cluster.nodes["c2"]["State"] == "IDLE"


def test_a_job_that_fails_today_too_does_not_keep_a_change_out(cluster):
    cluster.srun = lambda node: Reply(1, stderr="srun: error: no route")
    assert "it is not the cause" in "".join(cluster.configure(conf=FINE)["warnings"])
    assert not cluster.is_at_rest_without("KillWait=41")


def test_one_slurmd_that_does_not_take_the_change_is_a_failure(cluster):
    cluster.reloads = lambda name: name == "c1" or "KillWait" not in cluster.loaded
    with pytest.raises(MusterError, match="slurmd on c2 did not come up"):
        cluster.configure(conf=FINE)


def test_a_slurmd_that_takes_no_configuration_at_all_does_not_keep_a_change_out(cluster):
    cluster.reloads = lambda name: name == "c1"
    assert "slurmd on c2" in "".join(cluster.configure(conf=FINE)["warnings"])


def test_a_reconfigure_that_outlasts_its_command_is_no_failure(cluster):
    cluster.reply_to_reconfigure = Reply(1, stderr="slurm_reconfigure error: Socket timed out on send/recv operation")
    cluster.configure(conf=FINE)
    assert cluster.loads == 1


def test_a_sick_node_does_not_excuse_a_bad_change(cluster):
    cluster.srun = lambda node: Reply(int(node == "c1" or "KillWait" in cluster.loaded), stderr="no launch")
    with pytest.raises(MusterError, match="a job failed on c2 "):
        cluster.configure(conf=FINE)


def test_one_failure_by_chance_rolls_nothing_back(cluster):
    cluster.srun = lambda node: Reply(int(len(cluster.tried) == 1))
    cluster.configure(conf=FINE)
    assert cluster.loads == 1


@pytest.mark.parametrize("reason", ["bad DIMM", "muster health: /home is not mounted"])
def test_a_drain_by_somebody_else_meanwhile_is_no_failure_and_stays(cluster, reason):
    cluster.on_load = lambda: cluster.nodes["c1"].update(State="IDLE+DRAIN", Reason=reason)
    cluster.configure(conf=FINE)
    assert (cluster.loads, cluster.tried, cluster.nodes["c1"]["Reason"]) == (1, ["c2"], reason)


@pytest.mark.parametrize(
    "state", ["ALLOCATED", "IDLE+CLOUD+POWERED_DOWN", "IDLE+RESERVED", "IDLE+MAINTENANCE", "IDLE*", "UNKNOWN", "FUTURE"]
)
def test_no_job_is_tried_where_no_node_is_free_and_that_is_no_failure(cluster, state):
    for node in cluster.nodes.values():
        node["State"] = state
    cluster.configure(conf=FINE)
    assert (cluster.loads, cluster.tried) == (1, [])
    assert "No node was free" in cluster.last_entry.proof


@pytest.mark.parametrize(("conf", "tried"), [(FINE, ["c1"]), ({"PreemptType": "preempt/partition_prio"}, [])])
def test_a_busy_node_is_used_only_where_nobody_can_be_preempted(cluster, conf, tried):
    for node in cluster.nodes.values():
        node.update(State="MIXED", CPUAlloc=1)
    cluster.configure(conf=conf)
    assert cluster.tried == tried


def test_a_partition_that_an_admin_has_closed_gets_no_job_and_stays_closed(cluster):
    cluster.partitions["batch"] = "DOWN"
    cluster.configure(conf=FINE)
    assert (cluster.tried, cluster.partitions) == ([], {"batch": "DOWN"})


def test_a_partition_that_an_admin_closes_meanwhile_stays_closed(cluster):
    cluster.on_load = lambda: cluster.partitions.update(batch="INACTIVE")
    cluster.configure(conf=FINE)
    assert cluster.partitions == {"batch": "INACTIVE"}


def test_a_job_that_is_turned_away_is_no_failure(cluster):
    cluster.srun = cluster.turn_away
    cluster.configure(conf=FINE)
    assert cluster.loads == 1
    assert "Give an account" in cluster.last_entry.proof


def test_a_slow_prolog_is_no_failure_and_its_job_is_cancelled(cluster):
    cluster.srun = lambda node: Reply(124)
    cluster.configure(conf={"Prolog": "/bin/sleep"})
    assert cluster.loads == 1
    assert ["scancel", "--quiet", "1"] in cluster.runner.commands


def test_a_launch_that_hangs_with_no_prolog_is_a_failure(cluster):
    cluster.srun = lambda node: Reply(124 if "KillWait" in cluster.loaded else 0)
    with pytest.raises(MusterError, match="it had not run after 15 s"):
        cluster.configure(conf=FINE)


@pytest.mark.parametrize("conf", [BAD, FINE])
def test_after_a_power_cut_at_any_step_the_next_run_keeps_only_what_it_has_proven(tmp_path, monkeypatch, conf):
    monkeypatch.setattr(applying, "watched", lambda activation: nullcontext())
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as slurmd:
        for moment in count():
            cluster = Cluster(tmp_path / str(moment), slurmd.getsockname()[1])
            cluster.steps_left = moment
            try:
                cluster.configure(conf=conf)
            except Killed:
                cluster.steps_left = None
            except MusterError:
                break
            else:
                break
            with pytest.raises(MusterError, match="put back") if conf is BAD else nullcontext():
                cluster.configure(conf=conf)
            assert cluster.is_at_rest_without("/bin/false"), moment
            assert ("KillWait=41" in cluster.loaded) == (conf is FINE), moment
            assert not cluster.was_open_on_bad_files, moment
            assert [node["State"] for node in cluster.nodes.values()] == ["IDLE", "IDLE"], moment
    assert moment > 8


def test_a_run_that_dies_alone_is_undone_at_once_by_its_child(cluster):
    def die(pid=os.getpid()):  # noqa: B008
        if os.getpid() == pid:
            raise Killed

    cluster.on_load = die
    with pytest.raises(Killed):
        cluster.configure(conf=BAD)
    assert "/bin/false" not in cluster.conf_file.read_text()
    assert not (cluster.home / "unfinished.json").exists()
    assert (cluster.last_entry.ending, "put back" in cluster.last_entry.message) == ("interrupted", True)


def test_check_mode_and_a_rerun_write_no_entry_and_start_no_job(cluster):
    before = timeline.numbers_in(cluster.home)
    cluster.configure(conf=FINE, dry_run=True)
    cluster.configure()
    assert (timeline.numbers_in(cluster.home), cluster.tried) == (before, [])

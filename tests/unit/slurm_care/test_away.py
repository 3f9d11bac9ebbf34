"""What keeps jobs alive while a daemon is away."""

import socket
import subprocess
import sys

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import replies
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import SlurmConf
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._engine.lifecycle import JOIN_REASON, UPGRADE_REASON, Hold
from ansible_collections.muster.hpc.plugins.module_utils._engine.rolling import WAITING
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import timeouts
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care import (
    launching,
    rotation,
    switched_off,
    upgrade,
    waiting_jobs,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.host import SlurmHost
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.nodes import SlurmNodes
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Record, save_record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import HEADER
from ansible_collections.muster.hpc.plugins.module_utils._host.listeners import shut_listeners
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

BOTH = [timeouts.SLURMD, timeouts.MESSAGE]
C01, LOGIN = SlurmHost("c01", ["compute"], "c01"), SlurmHost("login1.example.org", ["login"])
LOOP = "set -e; for i in 1 2 3; do srun work; done"


class Site:
    """One node, c01, and one job, 7."""

    def __init__(self, folder):
        self.state, self.reason, self.script, self.running, self.recorded = "MIXED", "", "", "", ""
        self.job = {"JobID": "7", "JobArrayID": "7", "State": "RUNNING", "NodeList": "c01", "BatchFlag": "1"}
        runner = ScriptedRunner(
            scontrol=self.scontrol,
            squeue=self.squeue,
            sacct=lambda *call: Reply(1) if self.recorded is None else self.recorded,
            systemctl=lambda arguments, given: "ActiveState=active\nSubState=x\nUnitFileState=enabled\n\n" * 9,
        )
        self.head = Head(Installation(runner, fake_prefix(folder, runner.programs)), InstantClock(), folder / "lock")
        (folder / "home").mkdir()
        save_record(folder / "home", Record(configless=False, files={"slurm.conf": "ClusterName=c\n"}))
        self.head.point_at(folder / "home")

    def scontrol(self, arguments, environment):
        if arguments[0] == "write":
            return self.script
        if arguments[0] == "ping":
            return "Slurmctld(primary) at head is UP"
        if arguments[0] == "update":
            self.reason = arguments[-1].partition("Reason=")[2].strip('"')
        state = self.state + ("+DRAIN" if self.reason else "")
        return f"NodeName=c01\n CPUAlloc=1\n State={state}\n Reason={self.reason} [slurm@2030-01-01T00:00:00]\n"

    def squeue(self, arguments, environment):
        if arguments == ["-V"]:
            return "slurm 24.11.5"
        if "--steps" in arguments:
            return self.running
        return "".join(self.job.get(name, "N/A") + arguments[-1].rpartition(":")[2] for name in replies.JOB_FIELDS)


@pytest.fixture(name="site")
def a_site(tmp_path, monkeypatch):
    for name in ("STOPPED", "RESTORING"):
        monkeypatch.setattr(switched_off, name, tmp_path / name)
    monkeypatch.setattr(launching, "addresses_of", lambda name: [])
    monkeypatch.setattr(launching, "own_address_toward", lambda names: "")
    return Site(tmp_path)


def raised(text, keys, included=""):
    files = timeouts.with_raised(
        {"slurm.conf": text}, keys, lambda each: SlurmConf.parse(each["slurm.conf"], lambda name: included)
    )
    return files["slurm.conf"]


@given(
    st.lists(
        st.sampled_from(["# SlurmdTimeout=1", "slurmdtimeout=30", "MessageTimeout=20", "KillWait=9", "NodeName=c1"]),
        unique=True,
    ),
    st.lists(st.sets(st.sampled_from(BOTH))),
)
def test_raised_timeouts_take_effect_and_go_back_to_the_very_same_file(lines, turns):
    text = first = "".join(f"{line}\n" for line in lines)
    for keys in turns:
        text = raised(text, keys)
        assert timeouts.raised_in({"slurm.conf": text}) == keys
        assert {key for key in BOTH if SlurmConf.parse(text).get(key) == "10800"} == keys
        assert bool(list(timeouts.findings({"slurm.conf": text}))) == bool(keys)
    assert raised(text, []) == first


@pytest.mark.parametrize("line", ["SlurmdTimeout=0\n", "SlurmdTimeout=60000\n"])
def test_a_timeout_that_is_longer_already_is_not_lowered(line):
    assert raised(line, [timeouts.SLURMD]) == line


def test_a_timeout_in_an_included_file_is_refused():
    with pytest.raises(MusterError, match="SlurmdTimeout is set in a file that"):
        raised("Include site.conf\n", BOTH, included="SlurmdTimeout=30\n")


def test_a_copy_of_ours_is_raised_and_looks_no_newer_and_the_sites_own_is_left(site):
    path = site.head.installation.conf_dir / "slurm.conf"
    path.write_text("ClusterName=c\n")
    assert not waiting_jobs.set_in_copy(site.head, BOTH).changes
    path.write_text(f"{HEADER}ClusterName=c\n")
    written = path.stat().st_mtime_ns
    assert waiting_jobs.set_in_copy(site.head, BOTH).changes
    assert (SlurmConf.parse(path.read_text()).get("MessageTimeout"), path.stat().st_mtime_ns) == ("10800", written)


@pytest.mark.parametrize(
    ("script", "running", "recorded", "will"),
    [
        ("./work", "7.batch", "7\n7.batch\n7.extern", False),
        ("#SBATCH -J srun\n# srun old\n./no-srun.sh", "", "", False),
        ("until [ -e x ]; do sleep 1; done", "", None, False),
        ("srun work", "7.0", "", False),
        ("for f in *; do cp $f /tmp; done\n/usr/bin/srun work", "7.0", None, False),
        ("srun one\nsrun two", "7.1", "", False),
        ("srun work; tar cf out.tar out", "", "7.0", False),
        ("mpirun work", "", "", False),
        ("mpirun work", "7.0", "", False),
        ("./prepare; srun work", "", "", True),
        ("srun one\nsrun two", "7.0", "", True),
        (LOOP, "7.0", "", True),
        (f"bash -c '{LOOP}'", "", None, True),
        ("while srun work\ndo :\ndone", "7.0", "", True),
        ('for i in 1 2; do echo "all done"; srun work; done', "7.0", "", True),
        ("step() { srun work; }\nstep; step", "7.0", "", True),
        ("ls | xargs -n1 srun work", "7.0", "", True),
        ("python driver.py", "7.4", None, True),
        ("python driver.py", "", "7.0\n7.1", True),
    ],
)
def test_a_batch_job_keeps_its_node_back_only_if_it_may_call_srun_again(site, script, running, recorded, will):
    site.script, site.running, site.recorded = script, running, recorded
    assert launching.obstacle(site.head, C01) == ("job 7 may start another step there" if will else "")
    assert launching.obstacle(site.head, LOGIN) == ""


@pytest.mark.parametrize(
    ("running", "recorded", "will"), [("7.0", "7.0", False), ("", "", True), ("", "7.0", True), ("7.1", "", True)]
)
def test_an_salloc_keeps_its_nodes_and_its_login_host_back_and_a_running_srun_neither(site, running, recorded, will):
    site.job |= {"BatchFlag": "0", "AllocNodes": "login1"}
    site.running, site.recorded = running, recorded
    assert [bool(launching.obstacle(site.head, member)) for member in (C01, LOGIN)] == [will, will]


@pytest.mark.parametrize(("known_as", "waits"), [("192.0.2.1", True), ("login1-ib", True), ("192.0.2.2", False)])
def test_a_pending_srun_is_found_also_where_slurmctld_knows_its_host_by_an_address(site, monkeypatch, known_as, waits):
    monkeypatch.setattr(launching, "addresses_of", lambda name: [name.replace("login1-ib", "192.0.2.1")])
    monkeypatch.setattr(launching, "own_address_toward", lambda names: "192.0.2.1")
    site.job |= {"BatchFlag": "0", "AllocNodes": known_as, "State": "PENDING", "NodeList": ""}
    assert bool(launching.obstacle(site.head, LOGIN)) == waits


def test_a_pending_srun_keeps_its_login_host_back(site):
    site.job |= {"BatchFlag": "0", "AllocNodes": "login1", "State": "PENDING", "NodeList": ""}
    assert launching.obstacle(site.head, LOGIN) == "the srun or salloc of job 7 waits there to start"
    assert launching.obstacle(site.head, C01) == ""


@given(st.text(), st.integers(1, 2))
def test_any_script_is_read_and_a_loop_of_srun_before_it_is_found(text, nodes):
    launches = launching.launches_in(text, nodes)
    assert 0 <= launches.least <= launches.most
    assert launching.launches_in(f"{LOOP}\n{text}", nodes).repeated


@given(st.lists(st.tuples(st.sampled_from(["7", "8_3", "9+1"]), st.integers(0, 99999) | st.just("batch"))), st.text())
def test_the_steps_of_a_job_are_counted_from_the_highest_number(steps, noise):
    replies.parse_steps(noise)
    numbered = sorted((step, job) for job, step in steps if step != "batch")
    listed = "".join(f"{job}.{step}\n" for job, step in steps)
    assert replies.parse_steps(listed) == {job: step + 1 for step, job in numbered}


def test_a_node_is_drained_for_its_install_only_if_that_goes_ahead(site):
    site.script = LOOP
    assert (upgrade.reserve(site.head, C01), site.reason) == ("job 7 may start another step there", "")
    site.script = "./work"
    assert (upgrade.reserve(site.head, C01), site.reason) == ("", UPGRADE_REASON)


def test_a_node_that_is_left_for_later_keeps_someone_elses_drain(site):
    site.script, site.reason = LOOP, "bad DIMM"
    assert upgrade.reserve(site.head, C01)
    assert site.reason == "bad DIMM"


def test_slurmd_is_not_stopped_under_a_prolog(site):
    site.job["Reason"] = "Prolog"
    assert upgrade.reserve(site.head, C01) == "job 7 is still being started there"


def test_slurmd_is_not_stopped_once_another_run_has_put_its_timeout_back(site):
    assert "has put SlurmdTimeout back" in upgrade.move_host(site.head, C01, None).obstacle
    assert site.reason == ""


def test_a_loop_on_a_node_whose_copy_of_slurm_conf_is_out_of_reach_is_refused(site):
    site.script = LOOP
    waiting_jobs.check(site.head, BOTH, ["c01"])
    with pytest.raises(MusterError, match=r"job 7 may call srun .* does not reach c01"):
        waiting_jobs.check(site.head, BOTH, [])


def test_a_new_munge_key_is_refused_for_a_loop_across_nodes_and_not_for_one_on_a_single_node(site):
    site.script, nodes = LOOP, ["c01", "c02"]
    assert rotation.check(site.head, ["munge"], nodes) == ["c01"]
    site.job["NodeList"] = "c[01-02]"
    with pytest.raises(MusterError, match="job 7 runs steps across several hosts"):
        rotation.check(site.head, ["munge"], nodes)
    assert rotation.check(site.head, ["munge"], nodes, force=True) == nodes


@pytest.mark.parametrize("ours", [JOIN_REASON, UPGRADE_REASON, WAITING, "muster health: /home is not mounted"])
@pytest.mark.parametrize("appended", [" : Not responding", " : reboot issued : reboot timed out : Not responding"])
def test_our_drain_is_known_whatever_slurm_appends_to_its_reason(site, ours, appended):
    site.reason = ours + appended
    assert site.head.slurm.node("c01").reason == ours


def test_someone_elses_reason_is_shown_whole(site):
    site.reason = "bad DIMM : Not responding"
    assert site.head.slurm.node("c01").reason == site.reason


def test_a_joining_node_that_slurm_has_marked_down_is_released_once_it_answers(site):
    site.state, site.reason = "DOWN", f"{JOIN_REASON} : Not responding"
    (node,) = SlurmNodes(site.head).observe(["c01"])
    assert (node.hold, node.releasable) == (Hold.JOIN, True)
    site.state = "DOWN+NOT_RESPONDING"
    assert not SlurmNodes(site.head).observe(["c01"])[0].releasable


def test_a_process_whose_port_was_shut_refuses_new_clients_and_answers_those_that_it_has():
    server = (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True); "
        "c = s.accept()[0]; print(flush=True); c.sendall(c.recv(9))"
    )
    with subprocess.Popen([sys.executable, "-c", server], stdout=subprocess.PIPE) as process:
        address = ("127.0.0.1", int(process.stdout.readline()))
        with socket.create_connection(address, 5) as early:
            process.stdout.readline()
            if not shut_listeners(process.pid):
                pytest.skip("This user may trace no other process.")
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(address, 5)
            early.sendall(b"echo")
            assert early.recv(9) == b"echo"

"""`muster scale` as an admin types it, on the stand-ins for PBS and CycleCloud."""

import io
import json
from pathlib import Path

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._cli import scale, scale_commands
from ansible_collections.muster.hpc.plugins.module_utils._cli.main import main
from ansible_collections.muster.hpc.plugins.module_utils._cli.scale_slurm import SlurmCommands
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import Settings
from lab.certificates import issue
from stand_ins.burst import LOGIN, Burst
from stand_ins.cyclecloud import listen

ROOT = Path(__file__).parents[3]
SHARED = "buckets config connect debug_cluster_status default_output_columns initconfig limits nodes"
SHARED += " refresh_autocomplete remove_nodes retry_failed_nodes shell"
AZPBS = "analyze autoscale create_nodes delete_nodes demand jobs join_nodes offline online reimage_nodes restart_nodes"
AZPBS += " validate validate_constraint"
AZSLURM = "accounting_info cost keep_alive partitions reimage restart resume resume_fail return_to_idle scale suspend"
AZSLURM += " topology version wait_for_resume"


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    return main(["scale", *map(str, arguments)], out, err), out.getvalue(), err.getvalue()


class Head(Burst):
    def scale(self, command, *arguments, status=0):
        """What the command printed, or if it is to fail, what it complained of."""
        done = run(command, "-c", self.folder / "autoscale.json", *arguments)
        assert done[0] == status, done
        return done[2] if status else done[1]

    def configure(self, **settings):
        (self.folder / "autoscale.json").write_text(json.dumps({**LOGIN, "pbspro": {}, **settings}))

    def with_nodes(self, count):
        self.scale("create_nodes", "-n", count, "-a", "small")
        self.cycles(3)
        self.cloud.boot_seconds = 40
        # The VMs go on booting while a command waits.
        self.fault = lambda moment: self.pass_time()

    def node(self, name):
        nodes = self.scaler().batch.nodes(lambda name: {}, "drained")
        return nodes.observe([self.cloud.nodes[name]["Hostname"].lower()])[0]


@pytest.fixture(name="head")
def pbs_head(tmp_path, monkeypatch):
    arrays = {
        "small": {"maxCount": 3, "Configuration": {"db": {"password": "array-secret"}}},
        "big": {"maxCount": 2, "sizes": ["Standard_F8s_v2"]},
        "login": {"Configuration": {"autoscale": {"enabled": False}}},
    }
    head = Head(tmp_path, arrays)
    head.configure()
    monkeypatch.setattr(scale_commands, "scaler_for", lambda *given: head.scaler())
    return head


@pytest.fixture(name="served")
def head_with_a_server(head, tmp_path):
    authority, certificate = issue(tmp_path, "127.0.0.1")
    server = listen(head.cloud, certificate)
    head.configure(url=f"https://127.0.0.1:{server.server_port}", username="muster", muster={"ca_path": str(authority)})
    yield head
    server.shutdown()
    server.server_close()


def test_every_command_that_the_parser_takes_has_an_implementation():
    for name in scale._COMMANDS:
        assert callable(getattr(SlurmCommands if name in SlurmCommands.NAMES else scale_commands.Commands, name))


@pytest.mark.parametrize("name", f"{SHARED} {AZPBS} {AZSLURM}".split())
def test_each_command_of_azpbs_and_azslurm_is_known_and_in_the_manual(name):
    assert name in (*scale._COMMANDS, *scale._ELSEWHERE, "initconfig", "version")
    assert f"`{name}" in (ROOT / "docs/scale-commands.md").read_text()


def test_a_command_that_muster_lacks_names_what_takes_its_place():
    status, _out, err = run("scale", "--no-restart")
    assert (status, "Run site.yml" in err) == (1, True)


def test_version_is_the_collections():
    assert run("version")[1] == f"muster {yaml.safe_load((ROOT / 'galaxy.yml').read_text())['version']}\n"


def test_initconfig_takes_azslurms_flags():
    flags = "--cluster-name c --username u --url https://c --config-dir /sched/c --accounting-subscription-id 1"
    assert json.loads(run("initconfig", *flags.split())[1])["muster"] == {"scheduler": "slurm"}


def test_config_and_the_status_show_no_secret(served):
    served.cloud.add("small-1", "small")
    shown = served.scale("config"), served.scale("debug_cluster_status", "--nodes")
    assert (json.loads(shown[0])["cluster_name"], json.loads(shown[1])["nodes"][0]["Name"]) == ("c", "small-1")
    assert not any(secret in str(shown) for secret in ("s3cret", "array-secret"))


def test_connect_fails_on_a_wrong_password(served):
    assert "lets muster read c" in served.scale("connect")
    served.cloud.password = "changed"
    assert "refused the password" in served.scale("connect", status=1)


def test_a_failed_node_is_retried(served):
    served.cloud.add("small-1", "small")
    served.cloud.boot_failures["small-1"] = ("No capacity", 999)
    assert "small-1 was Failed (No capacity)" in served.scale("retry_failed_nodes")
    assert served.scale("retry_failed_nodes") == "No node has failed.\n"


def test_constraints_add_up_and_a_bad_one_is_named(head):
    both = ("-C", "node.nodearray=small,big", "-C", '{"ncpus": 4}')
    assert json.loads(head.scale("validate_constraint", *both)) == [{"node.nodearray": ["small", "big"]}, {"ncpus": 4}]
    assert set(head.scale("buckets", *both, "-o", "nodearray", "-F", "table_headerless").split()) == {"big"}
    assert "Did you mean nodearray?" in head.scale("validate_constraint", "-C", "node.nodearry=x", status=1)


def test_the_printed_columns_can_be_pasted_into_the_settings(head):
    printed = json.loads(head.scale("default_output_columns", "-d", "buckets"))
    assert printed["output-columns"]["buckets"].pop(0) == "nodearray"
    head.configure(**printed)
    assert head.scale("buckets").startswith("PLACEMENT_GROUP")


def test_a_script_gets_the_plan_and_its_arguments(head, tmp_path):
    (tmp_path / "s.py").write_text("import pathlib\npathlib.Path(shell_args[0]).write_text(plan.offers[0].nodearray)")
    head.scale("shell", "--script", tmp_path / "s.py", tmp_path / "found")
    assert (tmp_path / "found").read_text() == "small"


@pytest.mark.parametrize(
    ("arguments", "made"),
    [
        ("", ["small-1"]),
        ("-n 4", ["small-1", "small-2", "small-3", "big-1"]),
        ("-n 2 -v Standard_F8s_v2 --name-format fat-%d", ["fat-1", "fat-2"]),
        ("-s 5 -C ncpus=2 -a big", ["big-1", "big-2"]),
        ("-s 4 -C ncpus=2 -a big -X", ["big-1"]),
        ("-s 2 -C ncpus=2 -a big -x", ["big-1", "big-2"]),
        ("-s 2 -C ncpus=2 -a big -t scatter", ["big-1", "big-2"]),
        ("-s 3 -C ncpus=1 -C memgb=memory::8g", ["big-1", "big-2"]),
    ],
)
def test_create_nodes_makes_what_its_flags_ask_for_and_a_dry_run_nothing(head, arguments, made):
    flags = (*arguments.split(), "-o", "name", "-F", "table_headerless")
    assert (len(head.scale("create_nodes", "-d", *flags).split()), head.live) == (len(made), {})
    assert head.scale("create_nodes", *flags).split() == list(head.live) == made


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-n 3 -a big", "room for 2 of 3 (big/Standard_F8s_v2: no room in the 2 nodes of the node array big)"),
        ("-a login", "no bucket of a managed node array suits"),
        ("-n 1 -s 1", "Give one"),
        ("-n 2 --name-format one", "Put %d in it"),
    ],
)
def test_create_nodes_makes_all_or_none(head, arguments, words):
    assert words in head.scale("create_nodes", *arguments.split(), status=1)
    assert not head.live


def test_a_vm_made_by_hand_joins_and_goes_when_idle_unless_kept_alive(head):
    head.scale("create_nodes")
    head.scale("create_nodes", "-k", "-p", "mine", "-S", '{"site": {"x": 1}}', "-O", '{"Interruptible": true}')
    head.cycles(3)
    assert (head.node("small-1").state, head.node("small-2").state) == ("online", "online")
    head.cycles(20)
    ((name, vm),) = head.live.items()
    assert (name, vm["PlacementGroupId"], vm["Interruptible"]) == ("small-2", "mine", True)
    assert (vm["Configuration"]["site"], vm["Configuration"]["muster"]) == ({"x": 1}, {"autoscaled": True})


@pytest.mark.parametrize("command", ["restart_nodes", "reimage_nodes"])
def test_a_busy_node_is_only_drained_and_an_empty_one_takes_jobs_again_after_its_boot(head, command):
    head.with_nodes(2)
    job = head.submit()
    head.pass_time()
    busy, empty = sorted(head.live, key=lambda name: not head.node(name).jobs)
    started = head.clock.now()
    assert f"it has job {head.node(busy).jobs[0]}" in head.scale(command, "-N", "*", status=1)
    assert (head.live[busy]["_since"] < started, head.live[empty]["_since"]) == (True, started)
    assert head.clock.now() - started >= head.cloud.boot_seconds
    head.cycles(2)
    assert (head.node(busy).state, head.node(empty).state) == ("draining", "online")
    assert head.node(busy).jobs[0].startswith(str(job).partition(".")[0])


def test_a_restart_leaves_an_admins_drain(head):
    head.with_nodes(1)
    head.scale("offline", "-N", "small-1", "-C", "bad disk")
    assert "small-1: up again" in head.scale("restart_nodes", "-N", "small-1")
    assert (head.node("small-1").state, head.node("small-1").reason) == ("drained", "muster: bad disk")


@pytest.mark.parametrize("boot_seconds", [0, 500], ids=["never goes", "never comes back"])
def test_a_node_that_is_not_seen_to_boot_stays_drained(head, boot_seconds):
    head.with_nodes(1)
    head.pass_time(501)
    head.cloud.boot_seconds = boot_seconds
    assert "stays drained" in head.scale("restart_nodes", "-N", "small-1", "--timeout", 20, status=1)
    head.cycles()
    assert head.node("small-1").state == "drained"


def test_a_node_that_cyclecloud_does_not_restart_takes_jobs_again(head):
    head.with_nodes(1)
    head.cloud.nodes["small-1"]["_error"] = "Not now"
    assert "did not restart small-1: Not now" in head.scale("restart_nodes", "-N", "small-1", status=1)
    assert head.node("small-1").state == "online"


def test_a_vm_whose_work_the_autoscaler_cannot_see_is_not_reimaged(head):
    since = head.cloud.add("login-1", "login")["_since"]
    head.pass_time(5)
    assert "left as it is" in head.scale("reimage_nodes", "-N", "login-1", status=1)
    assert head.live["login-1"]["_since"] == since


@pytest.mark.parametrize("command", ["create_nodes", "retry_failed_nodes", "restart_nodes -N x", "offline -N x"])
def test_shadow_mode_changes_nothing(head, command):
    head.configure(read_only=True)
    assert "nothing is changed" in head.scale(*command.split(), status=1)


def test_a_command_for_slurm_says_so(head):
    assert "for Slurm alone" in head.scale("keep_alive", "--node-list", "small-1", status=1)


def test_the_wait_for_a_boot_outlasts_a_cyclecloud_that_is_away(head):
    head.with_nodes(1)
    started = head.clock.now()
    head.fault = lambda moment: "drop" if 5 < head.clock.now() - started < 20 else head.pass_time()
    head.scale("restart_nodes", "-N", "small-1")
    assert head.node("small-1").state == "online"


def test_validate_names_a_default_resource_that_the_scheduler_lacks(head):
    head.settings = Settings.of({**LOGIN, "default_resources": [{"select": {}, "name": "disk", "value": 1}]}, "here")
    assert "resource disk has no effect" in run("validate", "-c", head.folder / "autoscale.json")[2]

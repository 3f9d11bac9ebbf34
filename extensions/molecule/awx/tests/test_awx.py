"""Every job template of playbooks/awx.yml, run as AWX runs it: by ansible-runner, from a fresh clone each time."""

import json
import shutil

import pytest
import yaml
from lab.certificates import issue
from lab.cluster import Run, commit_a_copy
from lab.hosts import CHECKOUT
from stand_ins.awx import imported, injected, launch, recorded
from stand_ins.cyclecloud import Cloud, listen

SECRET = "AWX's s3cret {{ 1 }}"
# None of these mappings is in the order that AWX gives it.
VARIABLES = {
    "apps_shipped": [],
    "apps_catalogue": "../extensions/molecule/apps/catalogue",
    "slurm_conf": {"SchedulerParameters": {"bf_window": 2880, "bf_continue": True}, "KillWait": 9},
    "slurm_partitions": {"work": {"MaxTime": "9:00:00", "Default": True}, "debug": {"hosts": "c01"}},
}


class Awx:
    def __init__(self, cluster, folders):
        self.cluster, self.folders, self.launched = cluster, folders, set()
        calls = recorded(folders.mktemp("awx"), awx_cyclecloud_credential="cloud", awx_inventory_path="mine/hosts.yml")
        self.made = {arguments.get("name"): arguments for _module, arguments in calls}
        self.templates = {each["name"].removeprefix("Muster ") for module, each in calls if module == "job_template"}
        self.origin = commit_a_copy(folders.mktemp("origin"))
        inputs = {"heads": "a, b", "key": "k", "certificate": "Zm9v", "password": SECRET}
        self.environment = injected(self.made["Microsoft HPC Pack"], folders.mktemp("hpcpack"), **inputs)

    def clone(self):
        project = self.folders.mktemp("job") / "_12__my hpc project"
        Run.of(["git", "clone", "--quiet", self.origin, project]).succeeded()
        # AWX may be told to ignore it.
        (project / "ansible.cfg").unlink()
        (project / "task.yml").write_text("- ansible.builtin.file: {path: /tmp/rolled, state: touch, mode: '0644'}\n")
        return project

    def run(self, template, only=None, groups=None, variables=None, **answers):
        """`only` cuts the inventory as job slicing does: all groups and variables, and some of the hosts."""
        inventory = yaml.safe_load(self.cluster.lab.inventory.read_text())
        inventory["all"]["vars"] |= VARIABLES | (variables or {})
        inventory["all"]["children"] |= groups or {}
        for group in (inventory["all"], *inventory["all"]["children"].values()):
            group["hosts"] = {name: each for name, each in group["hosts"].items() if name in (only or [name])}
        self.launched.add(template)
        project, source = self.clone(), self.made["Hosts in the project"]
        (project / "mine").mkdir()
        (project / source["source_path"]).write_text(yaml.safe_dump(inventory, sort_keys=False))
        run, results = launch(
            self.made[f"Muster {template}"],
            project,
            imported(source, project),
            project.parent / "job",
            self.environment,
            **answers,
        )
        shutil.rmtree(project.parent)
        assert "s3cret" not in run.output
        return run, results

    def results(self, template, **answers):
        run, results = self.run(template, **answers)
        run.succeeded()
        return results


@pytest.fixture(scope="module", name="awx")
def prepared_awx(cluster, tmp_path_factory):
    cluster.login = "head"
    return Awx(cluster, tmp_path_factory)


def test_the_workflow_checks_applies_and_examines(awx, cluster):
    by_order_alone = {"slurm_partitions": {"work": {}, "debug": {}}}
    awx.run("site", variables=by_order_alone)[0].refused("among debug, work", "Set Default: true")
    assert awx.run("check")[0].succeeded().changed == {"head", "c01", "c02"}
    assert not cluster.host("head").file("/etc/munge/munge.key").exists
    built = awx.results("site")
    assert (built["failed_hosts"], built["change_plan"]["action"]) == ([], "restart_controller")
    assert awx.results("doctor") == {"findings": []}


def test_a_shell_finds_nothing_to_change_in_what_awx_has_built(cluster):
    variables = {**VARIABLES, "apps_catalogue": str(CHECKOUT / "extensions/molecule/apps/catalogue")}
    assert cluster.site(variables=variables).succeeded().changed == set()


def test_each_of_three_slices_works_or_is_refused_by_name_and_no_node_is_dropped(awx, cluster):
    job = cluster.start_job("--nodelist=c01")
    assert "c[01-02] left the inventory and stays" in awx.run("site", only=["head"])[0].succeeded().text
    for name in ("c01", "c02"):
        awx.run("site", only=[name])[0].refused(f"slurm_controller is empty, and {name} need", "job slicing")
    assert (
        cluster.user(f"sinfo --noheader --format=%N; squeue --noheader --format=%T; scancel {job}")
        == "c[01-02]\nRUNNING"
    )


def test_a_check_that_is_refused_hands_on_its_plan(awx, cluster):
    job = cluster.user("sbatch --parsable -J '{{ 6*7 }}' --begin=now+1day --time=8:00:00 -o /dev/null --wrap true")
    partitions = {**VARIABLES["slurm_partitions"], "work": {"MaxTime": "1:00:00", "Default": True}}

    run, results = awx.run("check", variables={"slurm_partitions": partitions})

    cluster.user(f"scancel {job}")
    run.refused()
    plan = results["change_plan"]
    affected = {"label": job, "user": "researcher", "name": r"\x7b{ 6*7 }}", "fate": "waits"}
    assert (plan["action"], plan["jobs"]) == ("reconfigure", [{**affected, "reason": "PartitionTimeLimit"}])
    assert "slurm_allow_stranding" in plan["refusal"]
    assert [line for line in plan["diff"].splitlines() if line.startswith("+") and "MaxTime=1:00:00" in line]


def test_an_app_session_is_that_of_whoever_launches_it(awx):
    results = awx.results("app session", app_id="echo", app_name="mine", app_cores="1", app_time="1:00:00")
    assert (results["app_session"]["ready"], results["app_session"]["limit_seconds"]) == (True, 3600)
    assert results["app_session"]["folder"].startswith("/home/researcher/")
    assert awx.run("app session", app_name="mine", app_state="stopped")[0].succeeded().changed == {"head"}


def test_the_day_two_templates_take_text_for_answers_and_hand_back_results(awx, cluster):
    assert awx.results("drain", nodes="c01", reason="firmware")["node_states"]["c01"]["reason"] == "muster: firmware"
    assert awx.results("resume", nodes="c01")["node_states"]["c01"]["state"] == "online"
    assert awx.results("rolling", nodes="c01", task_file="task.yml") == {"rolled_hosts": ["c01"]}
    assert cluster.host("c01").file("/tmp/rolled").exists
    assert awx.results("backup")["backup"] in cluster.root("head", "ls /var/backups/muster")
    assert awx.results("upgrade", upgrade_to="24.11") == {"upgraded_hosts": [], "hosts_left_for_later": []}
    awx.run("go back")[0].refused("There is no way back")
    assert not awx.run("accept upgrade")[0].succeeded().changed
    assert awx.results("verify", user="researcher", nodes="c01") == {"bad_nodes": []}
    assert "No window is announced" in awx.run("maintenance", step="list", accept_waiting="false")[0].succeeded().output
    assert awx.results("remove", nodes="c02", wait_timeout="60")["node_states"]["c02"]["state"] == "absent"
    assert awx.launched == awx.templates


def test_hpc_packs_role_takes_its_credential_from_the_environment(awx):
    run, _results = awx.run("check", groups={"hpcpack_compute": {"hosts": {"c01": None}}})
    run.refused("lacks hpcpack_installer (")


def test_the_inventory_source_reads_cyclecloud_with_the_injected_credential(awx, tmp_path):
    authority, certificate = issue(tmp_path, "127.0.0.1")
    cloud = Cloud("c", {"scheduler": {"Configuration": {"slurm": {"role": "scheduler"}}}}, SECRET)
    cloud.add("head", "scheduler")
    cloud.add("passing-1", "scheduler", Configuration={"muster": {"autoscaled": True}})
    server, project = listen(cloud, certificate), awx.clone()
    inputs = {
        "url": f"https://127.0.0.1:{server.server_port}",
        "username": "muster",
        "password": SECRET,
        "cluster": "c",
    }
    environment = injected(awx.made["Azure CycleCloud"], tmp_path, **inputs, authority=authority.read_text())
    source = ["-i", awx.made["CycleCloud"]["source_path"], "--playbook-dir=.", "--output", tmp_path / "listed"]
    Run.of(["ansible-inventory", "--list", *source], cwd=project, **environment).succeeded()
    server.shutdown()
    listed = json.loads((tmp_path / "listed").read_text())
    assert listed["slurm_controller"]["hosts"] == listed["cyclecloud"]["hosts"] == ["head"]

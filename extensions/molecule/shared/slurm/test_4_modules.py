"""The public modules, as an admin's own playbook uses them."""

import json
import re
import shlex

import pytest
import yaml
from lab.cluster import eventually
from lab.hosts import CHECKOUT

FETCH = """
import ssl, sys, urllib.error, urllib.request
headers = {"X-SLURM-USER-NAME": "researcher", "X-SLURM-USER-TOKEN": input()}
request = urllib.request.Request(sys.argv[1], headers=headers)
context = ssl.create_default_context(cafile="/etc/muster/tls/authority.crt")
try:
    print(urllib.request.urlopen(request, timeout=30, context=context).read().decode())
except urllib.error.HTTPError as error:
    print('{"status": %d}' % error.code)
"""


def api_version(cluster):
    return {"trixie": "v0.0.42", "bookworm": "v0.0.38"}[cluster.suite]


def rest_nodes(cluster, token):
    url = f"https://head:6820/slurm/{api_version(cluster)}/nodes"
    return json.loads(cluster.user(f"echo {token} | python3 -c {shlex.quote(FETCH)} {url}"))


@pytest.fixture(scope="module", autouse=True)
def room_for_dynamic_nodes(cluster):
    cluster.site(variables={"slurm_conf": {"MaxNodeCount": 16}}).succeeded()
    yield
    cluster.site().succeeded()


@pytest.mark.each_version
@pytest.mark.parametrize("module", ["slurm_config", "slurm_node", "slurm_info", "slurm_token"])
def test_the_documented_examples_run(cluster, module):
    source = (CHECKOUT / "plugins" / "modules" / f"{module}.py").read_text()
    examples = re.search(r'EXAMPLES = r"""(.*?)"""', source, re.DOTALL)[1].replace("v0.0.42", api_version(cluster))
    run = cluster.play(yaml.safe_load(examples), "-vvv", "--diff").succeeded()
    assert "eyJhbGci" not in run.output
    assert bool(run.changed) == (module != "slurm_info")


@pytest.mark.each_version
def test_slurmrestd_accepts_a_token_and_refuses_a_bad_one(cluster):
    token = cluster.module("slurm_token", user="researcher", host="login1")["token"]
    assert [node["name"] for node in rest_nodes(cluster, token)["nodes"]] == ["c01", "c02"]
    assert rest_nodes(cluster, token[:-6] + "AAAAAA")["status"] in (401, 500, 511)


def test_a_cached_token_is_reused_until_slurmctld_refuses_it(cluster):
    options = {"user": "researcher", "cache": "/root/tokens/rest.jwt"}
    first, second = (cluster.module("slurm_token", **options) for _attempt in range(2))
    assert (first["changed"], second["changed"], second["token"]) == (True, False, first["token"])
    assert cluster.host("head").file(options["cache"]).mode == 0o600
    cluster.root("head", f"sed -i 's/{first['token'][-8:]}/AAAAAAAA/' {options['cache']}")
    third = cluster.module("slurm_token", **options)
    assert third["changed"]
    assert "nodes" in rest_nodes(cluster, third["token"])


@pytest.mark.each_version
def test_slurm_info_has_one_shape_and_keeps_odd_text(cluster):
    job = cluster.start_job("-w c01 --time=90 -J 'a|b State=x\nNodeName=y'")
    array = cluster.user("sbatch --parsable --hold --array=1-9 --wrap true")
    cluster.root("head", "scontrol update NodeName=c02 State=DRAIN Reason='CPUTot=9 [sic]'")

    info = cluster.module("slurm_info", host="login1")

    assert info["controllers"] == [{"host": "head", "primary": True, "up": True}]
    assert info["version"].startswith({"trixie": "24.11", "bookworm": "22.05"}[cluster.suite])
    assert info["config"]["SelectType"] == "select/cons_tres"
    assert info["partitions"]["batch"]["nodes"] == ["c01", "c02"]
    drained = info["nodes"]["c02"]
    assert (drained["state"], drained["flags"], drained["reason"]) == ("IDLE", ["DRAIN"], "CPUTot=9 [sic]")
    assert info["nodes"]["c01"]["allocated_memory_mb"] == 50
    jobs = {each["label"]: each for each in info["jobs"]}
    assert jobs.keys() == {job, f"{array}_[1-9]"}
    assert (jobs[job]["name"], jobs[job]["nodes"], jobs[job]["time_limit_seconds"]) == (
        "a|b State=x\nNodeName=y",
        ["c01"],
        5400,
    )
    cluster.user(f"scancel {array}")
    cluster.finish_job(job)


@pytest.mark.each_version
def test_someone_elses_drain_is_lifted_only_when_asked(cluster):
    cluster.root("head", "scontrol update NodeName=c02 State=DRAIN Reason='bad DIMM'")
    drained = cluster.module("slurm_node", name="c[01-02]", state="drained", reason='say "when"; $(x)')
    assert {name: node["reason"] for name, node in drained["nodes"].items()} == {
        "c01": 'muster: say "when"; $(x)',
        "c02": "bad DIMM",
    }
    resumed = cluster.module("slurm_node", name=["c01", "c02"], state="online")
    assert (resumed["changed_nodes"], list(resumed["failed_nodes"])) == (["c01"], ["c02"])
    assert not cluster.module("slurm_node", name="c02", state="online", override_drain=True)["failed"]


@pytest.mark.each_version
def test_a_node_is_removed_only_once_empty_and_stays_out_until_resumed(cluster):
    other, job = cluster.start_job("-w c01"), cluster.start_job("-w c02")
    preview = cluster.module("slurm_node", "--check", name="c02", state="absent")
    assert preview["changed"]
    assert "DRAIN" not in cluster.node("c02")["State"]

    busy = cluster.module("slurm_node", name="c02", state="absent", wait_timeout=1)
    assert f"job {job} still runs there" in busy["failed_nodes"]["c02"]
    cluster.finish_job(job)
    assert cluster.module("slurm_node", name="c02", state="absent")["nodes"]["c02"]["state"] == "absent"

    variables = {"slurm_conf": {"MaxNodeCount": 16}}
    assert "c02 was removed" in cluster.site("--limit=c02", variables=variables).succeeded().text
    assert cluster.user("sinfo --noheader --format=%N") == "c01"
    assert not cluster.host("c02").file("/etc/munge/munge.key").exists
    assert not cluster.module("slurm_node", name="c02", state="online", wait=False)["failed"]
    cluster.site("--limit=c02", variables=variables).succeeded()
    assert cluster.user("srun -w c02 printenv SLURMD_NODENAME") == "c02"
    cluster.finish_job(other)


@pytest.mark.each_version
def test_a_node_that_registered_by_itself_runs_jobs_and_is_removed_by_force(cluster):
    cluster.lab.add(cluster.suite, {"dyn1": {"groups": ["slurm_compute"], "preinstalled": "node"}})
    variables = {"slurm_conf": {"MaxNodeCount": 16}}
    cluster.site(
        "--limit", "dyn1", variables=variables, host_variables={"dyn1": {"slurm_node_name": "static1"}}
    ).succeeded()
    cluster.module("slurm_node", name="static1", state="absent")
    cluster.root("dyn1", "sed -i 's/-N static1/-Z --conf RealMemory=500/' /etc/systemd/system/slurmd.service")
    cluster.root("dyn1", "systemctl daemon-reload; systemctl restart slurmd")
    eventually(lambda: "dyn1" in cluster.root("head", "sinfo --noheader --format=%N"))
    job = cluster.start_job("-w dyn1")

    removed = cluster.module("slurm_node", name="dyn1", state="absent", force=True)

    cluster.lab.discard("dyn1")
    assert removed["nodes"]["dyn1"]["state"] == "absent"
    eventually(lambda: "CANCELLED" in cluster.user(f"sacct --noheader -X --jobs={job} --format=State"))


def test_slurm_config_writes_nothing_on_another_machine(cluster):
    result = cluster.module("slurm_config", host="c01", controllers=[{"name": "head", "hostname": "head"}])
    assert "This is not the primary controller head" in result["msg"]
    assert not cluster.host("c01").file("/etc/slurm/slurm.conf").exists

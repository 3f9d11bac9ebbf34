"""site.yml on a busy cluster."""

import re
from concurrent.futures import ThreadPoolExecutor

import yaml
from ansible_collections.muster.hpc.plugins.modules import slurm_accounting
from lab.cluster import Run, eventually, kill_when

KEYS = "sha256sum /etc/munge/munge.key /etc/slurm/muster/*.key"


def weights(cluster):
    return cluster.root("head", "sinfo --Node --noheader --format=%w").split()


def test_two_runs_at_once_each_change_their_own_node(cluster):
    keys = cluster.root("head", KEYS)

    def weigh(name, weight):
        return cluster.site("--limit", name, variables={"slurm_node_conf": {"Weight": weight}}).succeeded()

    with ThreadPoolExecutor() as pool:
        list(pool.map(weigh, ["c02", "c03"], [2, 3]))

    assert weights(cluster) == ["1", "2", "3"]
    assert cluster.root("head", KEYS) == keys


def test_a_run_killed_halfway_is_finished_by_the_next(cluster):
    """In that run c03 gets other hardware on purpose, and moves to another partition."""
    cluster.variables["slurm_partitions"] = {"batch": {"hosts": "c[01-02]"}, "small": {"hosts": "c03"}}
    own = {"c03": {"slurm_node_conf": {"CPUs": 1}}}
    site = ["ansible-playbook", *cluster.inventory(host_variables=own), "site.yml"]

    kill_when(site, lambda: "PartitionName=small" in cluster.root("head", "cat /etc/slurm/slurm.conf"))
    Run.of(site).succeeded()

    assert cluster.root("head", "sinfo --Node --noheader --nodes=c03 --format='%P %c %t'") == "small 1 idle"
    assert cluster.user("srun -p small --mem=50 hostname") == "c03"


def test_pruning_drains_first_and_removes_the_node_once_it_is_empty(cluster):
    job = cluster.start_job("-p small")
    cluster.variables["slurm_partitions"] = {"batch": {"hosts": "c[01-02]"}, "small": {"hosts": "c02"}}
    inventory = yaml.safe_load(cluster.lab.inventory.read_text())
    del inventory["all"]["children"]["slurm_compute"]["hosts"]["c03"]
    inventory["all"]["vars"] |= {**cluster.variables, "slurm_prune_nodes": True}
    site = ["ansible-playbook", "-i", cluster.write(inventory), "site.yml"]

    assert f"job {job} still runs there" in Run.of([*site, "--limit", "head"]).succeeded().text
    assert cluster.node("c03")["Reason"] == "muster: left the inventory"
    cluster.finish_job(job)
    cluster.variables["slurm_partitions"] = {"batch": {}}
    inventory["all"]["vars"] |= cluster.variables
    Run.of(["ansible-playbook", "-i", cluster.write(inventory), "site.yml"]).succeeded()

    assert "c03" not in cluster.root("head", "cat /etc/slurm/slurm.conf; sinfo")
    cluster.playbook("resume", nodes="c03", wait=False).succeeded()


def test_site_yml_applies_accounts_hostless_nodes_the_health_check_and_pam(cluster):
    cluster.variables["slurm_conf"] |= {"PrologFlags": "Contain", "HealthCheckInterval": 5}
    cluster.variables |= {
        "slurm_accounts": {"qos": {"capped": {"MaxJobsPerUser": 50}}, "accounts": {"lab": {"users": ["researcher"]}}},
        "slurm_extra_nodes": {"later[1-2]": {"CPUs": 4, "State": "FUTURE"}},
        "slurm_node_sets": {"first": {"Nodes": "c01"}},
        "slurm_partitions": {"batch": {"QOS": "capped"}, "other": {"Nodes": "first", "hosts": "later1"}},
        "slurm_health": True,
        "slurm_pam_adopt": True,
    }
    cluster.site(host_variables={"c02": {"slurm_health_mounts": ["/proc", "/scratch"]}}).succeeded()

    assert cluster.root("head", "sacctmgr -nP show association user=researcher format=account") == "lab"
    assert "Nodes=c01,later1" in cluster.user("scontrol show partition other")
    assert cluster.setting("HealthCheckProgram") == "/etc/muster/health"


def test_the_health_check_drains_with_a_reason_and_lifts_only_its_own_drain(cluster):
    eventually(lambda: cluster.node("c02").get("Reason") == "muster health: /scratch is not mounted")
    assert cluster.root("c02", "muster health --dry-run; echo $?") == "c02: /scratch is not mounted\n1"
    cluster.root("c02", "sed -i s,/scratch,/dev, /etc/muster/health.json")
    eventually(lambda: "DRAIN" not in cluster.node("c02")["State"])

    cluster.root("c02", "scontrol update NodeName=c02 State=DRAIN Reason=fan; muster health")
    assert cluster.node("c02")["Reason"] == "fan"
    cluster.root("c02", "scontrol update NodeName=c02 State=RESUME")


def test_a_user_gets_into_a_node_only_during_a_job_and_the_admin_always(cluster):
    assert cluster.lab.ssh("c02", "true", user="researcher").returncode
    assert cluster.lab.ssh("c02", "id -Gn").stdout == "admin\n"
    job = cluster.start_job("-w c02")
    eventually(lambda: cluster.lab.ssh("c02", "true", user="researcher").returncode == 0)
    assert cluster.lab.ssh("c02", "printenv XDG_SESSION_ID; echo in", user="researcher").stdout == "in\n"
    cluster.finish_job(job)

    del cluster.variables["slurm_pam_adopt"], cluster.variables["slurm_conf"]["HealthCheckInterval"]
    cluster.site().succeeded()
    assert cluster.root("c02", "cat /etc/pam.d/sshd") == cluster.root("login1", "cat /etc/pam.d/sshd")


def test_slurm_accounting_applies_changes_and_prunes_a_tree(cluster):
    (example,) = yaml.safe_load(slurm_accounting.EXAMPLES)
    first = example["muster.hpc.slurm_accounting"]
    first["qos"]["long"] |= {"Preempt": ["normal"], "Flags": ["DenyOnLimit"], "GraceTime": 90, "UsageFactor": 0.5}
    first["accounts"]["science"] |= {"Description": "Big; $(science)", "DefaultQOS": "long", "GrpTRES": "mem=1.5T"}
    second = {
        "qos": {"long": {"MaxTRESPerUser": {"cpu": 8}}, "capped": {"MaxJobsPerUser": 50}},
        "accounts": {"physics": {"Fairshare": "parent", "users": {"bob": {"MaxWall": "1:30:00"}}}, "science": None},
    }
    third = {**cluster.variables["slurm_accounts"], "prune": True}
    limits = "sacctmgr -nP show association WOPLimits format=account,user,parentname,fairshare,qos,maxwall,grptres"

    def apply(options, changed, **more):
        return {
            "muster.hpc.slurm_accounting": options,
            "register": "r",
            "failed_when": f"r.failed or r.changed != {changed}",
            **more,
        }

    cluster.play([apply(first, True, check_mode=True), apply(first, True), apply(first, False)]).succeeded()
    assert {"science||root|60|long,normal||mem=1.50T", "physics|alice||1|||"} <= {*cluster.root("head", limits).split()}
    assert "set Parent=root" in cluster.play([apply(second, True), apply(second, False)], "--diff").succeeded().output
    assert {"science||root|1|||", "physics||root|parent|||", "physics|bob||1||01:30:00|"} <= {
        *cluster.root("head", limits).split()
    }

    job = cluster.start_job("-w c02 -A lab")
    refusal = cluster.module("slurm_accounting", **second, prune=True)["msg"]
    cluster.finish_job(job)
    assert job in re.search(r"pruning researcher from lab would strand job ([\d, ]+)", refusal)[1].split(", ")
    cluster.play([apply(third, True), apply(third, False)]).succeeded()
    assert cluster.root("head", "sacctmgr -nP show association format=account,user | sort").split() == [
        "lab|",
        "lab|researcher",
        "root|",
        "root|root",
    ]
    assert cluster.root("head", "sacctmgr -nP show qos format=name").split() == ["normal", "capped"]

"""Records what real Slurm, Grid Engine, systemd and dpkg answer, into tests/unit/drivers/replies/.

Run `make replies`. Each scheduler gets a small lab with running and queued jobs, which is destroyed afterwards.
"""

import json
import shlex
import shutil
import sys
from contextlib import contextmanager

from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.commitments import ALLOCATION_FIELDS
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import JOB_FIELDS
from ansible_collections.muster.hpc.plugins.module_utils._host.systemd import PROPERTIES

from .cluster import Cluster, eventually
from .hosts import CHECKOUT, Lab
from .other_suites import newer_slurm

REPLIES = CHECKOUT / "tests/unit/drivers/replies"
FETCH = """
import os, ssl, sys, urllib.request
headers = {"X-SLURM-USER-NAME": "root", "X-SLURM-USER-TOKEN": os.environ["SLURM_JWT"]}
context = ssl.create_default_context(cafile="/etc/muster/tls/authority.crt")
print(urllib.request.urlopen(urllib.request.Request(sys.argv[1], headers=headers), context=context).read().decode())
"""
CONFIG_KEYS = "Configuration|AccountingStorage(Host|Type)|ClusterName|HASH_VAL|KillWait|Prolog |SelectType|SLURM_V"


@contextmanager
def built_cluster(suite, hosts, variables, newer=None):
    lab = Lab("replies")
    lab.destroy()
    try:
        lab.add(suite, hosts)
        cluster = Cluster(lab, lab.folder)
        cluster.login, cluster.variables = "head", variables
        if newer:
            cluster.variables["slurm_repository"] = newer.copy_to(cluster)
        cluster.site().succeeded()
        yield cluster
    finally:
        lab.destroy()


def save(folder, replies):
    shutil.rmtree(REPLIES / folder, ignore_errors=True)
    for name, text in replies.items():
        (REPLIES / folder / name).parent.mkdir(parents=True, exist_ok=True)
        (REPLIES / folder / name).write_text(f"{text}\n")


def make_slurm_busy(cluster):
    """Job 1 has failed, 2 runs on c01, 3 waits for 2, and 4 is a held array. head is drained."""
    submit = "sbatch --mem=50 --output=/dev/null"
    cluster.user(f"{submit} --wait -w c01 -J failing --wrap 'exit 3'; true")
    running = cluster.start_job("-w c01 --time=90 -J 'a|b State=x'")
    cluster.user(f"{submit} -J waiting -w c01 --dependency=afterok:{running} --wrap true")
    cluster.user(f"{submit} -J sweep --hold --array=1-9:2 --wrap true")
    cluster.root("head", "scontrol update NodeName=head State=DRAIN Reason='bad DIMM'")
    reservation = "ReservationName=course StartTime=now+1days Duration=60 Accounts=lab Nodes=c01"
    cluster.root("head", f"scontrol create reservation {reservation}")
    eventually(lambda: "Dependency" in cluster.user("squeue --format=%r"))
    eventually(lambda: cluster.user("sacct -nXP --jobs=1,2 --format=State").split() == ["FAILED", "RUNNING"])


def slurm_commands(cluster):
    job_fields = ",".join(f"{name}:|~|" for name in JOB_FIELDS)
    allocation_fields = ",".join(f"{name}:|" for name in ALLOCATION_FIELDS)
    commands = {
        "nodes.txt": "scontrol --all --future show nodes",
        "partitions.txt": "scontrol --all --oneliner show partitions",
        "reservations.txt": "scontrol --oneliner show reservations",
        "usage.txt": "scontrol --oneliner show assoc_mgr flags=assoc,qos",
        "config.txt": f"scontrol show config | grep -E '^({CONFIG_KEYS})'",
        "ping.txt": "scontrol ping",
        "jobs.txt": f"squeue --all --noheader '--Format={job_fields}'",
        "allocations.txt": f"squeue --all --noheader '--Format={allocation_fields}'",
        "associations.txt": "sacctmgr --noheader --parsable2 show association WOPLimits "
        "format=Account,User,ParentName,Fairshare,MaxJobs,MaxWall,GrpTRESMins",
    }
    environment = "SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0"
    return {name: cluster.root("head", f"{environment} {command}") for name, command in commands.items()}


def slurmrestd_records(cluster, api):
    """Each reply's records, one to a line, without the envelope."""

    def records(path, key):
        fetch = shlex.join(["python3", "-c", FETCH, f"https://head:6820/{path}"])
        listed = json.loads(cluster.root("head", f"env $(scontrol token) {fetch}"))[key]
        return "\n".join(json.dumps(record, separators=(",", ":")) for record in listed)

    # As the collector asks. Without the last option, a running job would end at the time of the question.
    query = "skip_steps=true"
    if api != "v0.0.38":
        query += "&show_duplicates=true&disable_truncate_usage_time=true"
    return {
        "rest_nodes.jsonl": records(f"slurm/{api}/nodes", "nodes"),
        "rest_partitions.jsonl": records(f"slurm/{api}/partitions", "partitions"),
        "rest_jobs.jsonl": records(f"slurm/{api}/jobs", "jobs"),
        "rest_pings.jsonl": records(f"slurm/{api}/ping", "pings"),
        "rest_accounted_jobs.jsonl": records(f"slurmdb/{api}/jobs?{query}", "jobs"),
    }


def host_commands(cluster):
    cluster.root("head", "systemctl stop slurmrestd")
    units, packages = "munge slurmrestd getty.target nosuch", "slurmctld python3 nosuch"
    commands = {
        "units.txt": f"systemctl show --timestamp=us+utc --property={PROPERTIES} {units}",
        "installed.txt": "dpkg-query --show '--showformat=${db:Status-Status} ${Package} ${Version}\\n' " + packages,
        "held.txt": "dpkg-query --show '--showformat=${db:Status-Want} ${Package}\\n' " + packages,
        "os-release.txt": "grep -v URL /etc/os-release",
    }
    return {name: cluster.root("head", f"{command}; true") for name, command in commands.items()}


def record_slurm(suite, version, api, older_apis=(), newer=None):
    """Each of `older_apis` gets a folder of its own. `newer` is a Slurm to use in the place of the suite's."""
    hosts = {
        "head": {"groups": ["slurm_controller", "slurm_database", "slurm_rest", "slurm_login", "slurm_compute"]},
        "c01": {"groups": ["slurm_compute"]},
    }
    account = {"users": ["researcher"], "Fairshare": 40, "MaxJobs": 7, "MaxWall": "2:00:00", "GrpTRESMins": "cpu=9000"}
    variables = {
        "slurm_node_conf": {"CPUs": 2, "RealMemory": 1000, "Features": "fast,big"},
        "slurm_partitions": {"batch": {"groups": ["slurm_compute"], "MaxTime": "12:00:00"}},
        "slurm_accounts": {"accounts": {"lab": account}},
    }
    with built_cluster(suite, hosts, variables, newer) as cluster:
        make_slurm_busy(cluster)
        replies = slurm_commands(cluster) | slurmrestd_records(cluster, api)
        for each in older_apis:
            replies |= {f"{each}/{name}": text for name, text in slurmrestd_records(cluster, each).items()}
        save(f"slurm-{newer.release if newer else version}", replies)
        if not newer:
            save(f"debian-{suite}", host_commands(cluster))


def record_gridengine():
    """Job 1 runs on n1, 2 is a held array, and 3 has a start time that lies ahead. n2 is disabled."""
    hosts = {
        "head": {"groups": ["gridengine_master"]},
        "n1": {"groups": ["gridengine_compute"]},
        "n2": {"groups": ["gridengine_compute"]},
    }
    variables = {
        "hostname_hosts_file": True,
        "gridengine_complexes": {"disk": {"type": "MEMORY", "consumable": "JOB"}},
        "gridengine_complex_values": {"disk": "4G"},
    }
    commands = {
        "new_queue.txt": "qconf -sq",
        "new_pe.txt": "EDITOR=cat qconf -ap template; true",
        "qstat.xml": "qstat -xml -f -r -ext -pri -u '*' -s prs",
        "not_yet_due.xml": "qstat -xml -u '*' -s ha",
        "qhost.xml": "qhost -xml -F disk,arch",
        "reservations.xml": "qrstat -xml -ar 1",
        "hosts.txt": "qconf -se n1 -se n2",
        "queue.txt": "qconf -sq all.q",
        "complexes.txt": "qconf -sc | grep -E '^(#|arch|disk|h_rt|slots) *'",
    }
    with built_cluster("trixie", hosts, variables) as cluster:
        submit = "qsub -b y -o /dev/null -j y"
        cluster.root("head", "qmod -d '*@n2'")
        cluster.user(f"{submit} -N running -l h=n1,disk=1G sleep 600")
        cluster.user(f"{submit} -N '<odd>&' -h -t 3-9:2 -q all.q true")
        cluster.user(f"{submit} -N later -a 203501010000 true")
        eventually(lambda: " r " in cluster.user("qstat"))
        cluster.root("head", "qrsub -a 203501010000 -d 3600 -l h=n1")
        save("gridengine-8.1.9", {name: cluster.root("head", command) for name, command in commands.items()})


RECORDERS = {
    "slurm-26.05": lambda: record_slurm("trixie", "26.05", "v0.0.45", ("v0.0.42", "v0.0.43", "v0.0.44"), newer_slurm()),
    "slurm-24.11": lambda: record_slurm("trixie", "24.11", "v0.0.42"),
    "slurm-22.05": lambda: record_slurm("bookworm", "22.05", "v0.0.38"),
    "gridengine": record_gridengine,
}

if __name__ == "__main__":
    for wanted in sys.argv[1:] or RECORDERS:
        RECORDERS[wanted]()

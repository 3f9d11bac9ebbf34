"""Life on the new release: the cluster that was upgraded, and one that is built on it."""

import pytest
from lab.cluster import Cluster, eventually
from lab.hosts import Lab
from lab.monitor import Monitor

GET = """
import sys, urllib.request
try:
    print(urllib.request.urlopen(sys.argv[1], timeout=5).status)
except OSError as error:
    print(getattr(error, "code", "none"))
"""
FRESH_HOSTS = {
    "head": {
        "groups": ["slurm_controller", "slurm_database", "slurm_rest", "slurm_login", "telemetry"],
        "preinstalled": "mariadb",
    },
    "c01": {"groups": ["slurm_compute"]},
    # It has a copy of slurm.conf.
    "api": {"groups": ["slurm_rest"]},
}
# The files as a release of Muster that wrote no Flags left them.
WITHOUT_FLAGS = (
    "sed -i --follow-symlinks 's/ Flags=nvidia_gpu_env//' /etc/slurm/gres.conf /etc/slurm/muster/record.json"
    " && scontrol reconfigure"
)


def status_for_a_stranger(cluster, url):
    return cluster.host("c01").check_output("python3 -c %s %s", GET, url)


def with_settings(cluster, **settings):
    return {"slurm_conf": {**cluster.variables.get("slurm_conf", {}), **settings}}


def test_after_the_upgrade_site_yml_changes_nothing_and_the_ports_answer_no_http(cluster, new):
    assert cluster.setting("SLURM_VERSION") == new.version
    assert cluster.site().succeeded().changed == set()
    for url in ("http://head:6817/metrics/jobs", "http://c02:6818/readyz?verbose"):
        assert status_for_a_stranger(cluster, url) == "none"


def test_the_namespace_plugin_is_guarded_under_its_new_name(cluster):
    job = cluster.start_job()
    variables = with_settings(cluster, NamespaceType="namespace/tmpfs", PrologFlags="Contain")
    cluster.site("--limit=head", variables=variables).refused("NamespaceType", f"would end job {job}")
    cluster.finish_job(job)


def test_a_change_is_rehearsed_and_one_that_strands_a_job_is_refused(cluster, library):
    running = cluster.start_job("--time=30")
    queued = cluster.user(f"sbatch --parsable --output=/dev/null --time=47:00:00 -d after:{running}+600 --wrap=true")
    eventually(lambda: cluster.user(f"sacct -nXP --jobs={queued} --format=State") == "PENDING")
    preempting = {"PreemptType": "preempt/partition_prio", "PreemptMode": "CANCEL"}
    partitions = {"batch": {"MaxTime": "1-00:00:00"}, "urgent": {"hosts": "c[01-03]", "PriorityTier": 5}}

    result = library.call("configure", {"conf": preempting, "partitions": partitions})

    assert "slurm_allow_stranding" in result["refused"]
    assert [(job["label"], job["fate"], job["reason"]) for job in result["plan"]["jobs"]] == [
        (queued, "waits", "PartitionTimeLimit"),
        (running, "exposed", "CANCEL by the partition urgent"),
    ]
    assert result["plan"]["not_rehearsed"] == []
    cluster.user(f"scancel {queued}")
    cluster.finish_job(running)


@pytest.fixture(scope="module", name="fresh")
def a_cluster_that_is_built_on_the_new_release(new):
    lab = Lab("upgrade-fresh")
    lab.destroy()
    try:
        lab.add("trixie", FRESH_HOSTS)
        fresh = Cluster(lab, lab.folder)
        fresh.login = "head"
        fresh.variables = {
            "slurm_repository": new.copy_to(fresh),
            "slurm_health": True,
            "telemetry_interval": 2,
            "telemetry_prometheus": False,
            "telemetry_node_exporter": False,
        }
        fresh.install_stand_in("c01", "nvidia_smi.py", "/usr/local/bin/nvidia-smi")
        fresh.root("c01", "ln -s /dev/null /dev/nvidia0; ln -s /dev/zero /dev/nvidia1")
        fresh.site().succeeded()
        yield fresh
    finally:
        lab.destroy()


def test_a_build_without_pmix_runs_steps_and_telemetry_reads_its_rest_api(fresh, new):
    assert fresh.setting("SLURM_VERSION") == new.version
    job = fresh.user("srun printenv SLURM_JOB_ID")
    monitor = Monitor(fresh, "head")
    eventually(lambda: [row["job"] for row in monitor.history("node c01 --since 1h")] == [job])
    eventually(lambda: fresh.lab.ssh("head", "sudo muster history gaps --since 7d --format json").stdout == "[]\n")


def test_sudo_finds_muster_without_usr_local_bin(fresh):
    fresh.put("c01", "/etc/sudoers.d/path", "Defaults secure_path=/sbin:/bin:/usr/sbin:/usr/bin\n", "440")
    assert fresh.lab.ssh("c01", "sudo muster health --dry-run").stdout == "c01: healthy\n"
    fresh.root("c01", "rm /etc/sudoers.d/path")


def test_a_gpu_job_outlives_the_run_that_adds_flags_and_metrics_which_strangers_cannot_read(fresh):
    variables = "srun --gres=gpu:a100:1 env | grep _VISIBLE_DEVICES"
    fresh.root("head", WITHOUT_FLAGS)
    eventually(lambda: "ROCR_VISIBLE_DEVICES" in fresh.user(variables))
    job = fresh.start_job("--gres=gpu:a100:1")
    fresh.variables |= with_settings(fresh, MetricsType="metrics/openmetrics")

    fresh.site().succeeded()

    fresh.finish_job(job)
    assert fresh.user(variables) == "CUDA_VISIBLE_DEVICES=0"
    assert status_for_a_stranger(fresh, "http://head:6817/livez") == "204"
    assert status_for_a_stranger(fresh, "http://head:6817/metrics/jobs-users-accts") == "401"


def test_a_node_whose_nvidia_smi_hangs_is_drained_before_slurmd_would_end_the_check(fresh):
    fresh.put("c01", "/usr/local/bin/nvidia-smi", "#!/bin/sh\nexec sleep 600\n", "755")
    fresh.root("c01", "timeout 55 /etc/muster/health; true")
    assert fresh.node("c01")["Reason"] == "muster health: nvidia-smi gives no answer"

    fresh.install_stand_in("c01", "nvidia_smi.py", "/usr/local/bin/nvidia-smi")
    fresh.root("c01", "/etc/muster/health")
    assert "DRAIN" not in fresh.node("c01")["State"]


def test_doctor_finds_nothing_after_a_node_was_removed(fresh):
    fresh.playbook("remove", nodes="c01").succeeded()
    assert "Nothing is wrong." in fresh.playbook("doctor").succeeded().text

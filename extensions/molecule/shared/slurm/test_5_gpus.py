"""A GPU node on stand-in device files, beside one with none."""

import time

import pytest
from lab.cluster import eventually


def add_devices(cluster):
    cluster.root("c02", "ln -sf /dev/null /dev/nvidia0; ln -sf /dev/zero /dev/nvidia1")


@pytest.mark.each_version
def test_gpus_are_detected_scoped_to_their_node_and_accounted(cluster):
    cluster.install_stand_in("c02", "nvidia_smi.py", "/usr/local/bin/nvidia-smi")
    add_devices(cluster)
    cluster.site().succeeded()

    # An association with usage was deleted earlier, after which a new TRES makes slurmctld abort.
    assert "code=dumped" not in cluster.root("head", "journalctl --unit=slurmctld --no-pager | grep systemd")
    assert (cluster.node("c02")["Gres"], cluster.node("c01")["Gres"]) == ("gpu:a100:2", "(null)")
    assert (
        cluster.root("head", "grep -v '^#' /etc/slurm/gres.conf")
        == "NodeName=c02 Name=gpu Type=a100 File=/dev/nvidia[0-1] Flags=nvidia_gpu_env"
    )
    assert cluster.user("srun --gres=gpu:a100:2 env | grep _VISIBLE_DEVICES") == "CUDA_VISIBLE_DEVICES=0,1"
    eventually(lambda: "gres/gpu:a100=2" in cluster.user("sacct --noheader -X --parsable2 --format=AllocTRES"))


def test_autodetect_without_its_plugin_fails_that_node_before_any_change(cluster):
    run = cluster.site(host_variables={"c02": {"slurm_gres_conf": ["AutoDetect=nvml"]}})
    assert run.refused("Slurm on c02 lacks the plugin gpu_nvml").failed == {"c02"}
    assert run.changed == set()


def test_a_missing_gpu_is_a_fault_and_not_a_new_definition(cluster):
    started = cluster.start_times()
    cluster.root("c02", "rm /dev/nvidia1")
    assert cluster.site().refused("c02 shows 1 of its 2 GPUs").failed == {"c02"}
    cluster.root("c02", "rm /dev/nvidia0")
    cluster.site("--limit=c02").refused("c02 shows 0 of its 2 GPUs", "couldn't communicate with the NVIDIA driver")
    assert cluster.node("c02")["Gres"] == "gpu:a100:2"
    assert cluster.start_times() == started


@pytest.mark.each_version
def test_after_a_power_cut_nodes_wait_for_the_controller_and_their_devices(cluster):
    cluster.lab.halt(*cluster.lab.hosts)
    booted = int(time.time())
    cluster.lab.boot("c01", "c02")
    eventually(lambda: "error:" in cluster.root("c01", f"journalctl --unit=slurmd --since=@{booted}"))
    cluster.lab.boot("head")
    cluster.lab.boot("login1")
    eventually(
        lambda: cluster.lab.ssh("login1", "srun -w c01 --immediate=2 true", user="researcher").returncode == 0, 180
    )
    eventually(lambda: int(cluster.root("c02", "systemctl show -P NRestarts slurmd")) > 0)
    assert not cluster.host("c02").service("slurmd").is_running

    add_devices(cluster)

    job = "srun --gres=gpu:2 --immediate=2 true"
    eventually(lambda: cluster.lab.ssh("login1", job, user="researcher").returncode == 0)
    assert cluster.site().succeeded().changed == set()


@pytest.mark.each_version
def test_a_node_that_boots_long_after_the_controller_comes_back(cluster):
    """slurmctld cannot even resolve its name when it starts."""
    cluster.lab.halt("c01", "head")
    cluster.lab.boot("head")
    eventually(lambda: "UP" in cluster.root("head", "scontrol ping; true"))
    cluster.lab.boot("c01")
    eventually(lambda: cluster.lab.ssh("login1", "srun -w c01 --immediate=2 true", user="researcher").returncode == 0)

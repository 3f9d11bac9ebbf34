"""What only real kernels show: NFS, confinement and a boot."""

import pytest
from lab.cluster import eventually
from lab.people import Visitor, keep_the_labs_key_for_admin

# No driver has this number, so opening it fails with ENXIO, unless the cgroup refuses first.
DEVICE = "c /dev/nvidia0 0666 root root - 195:0\n"
OPEN = "sh -c 'cat /dev/nvidia0 2>&1; true'"


@pytest.fixture(scope="module", name="ann")
def declared_user(cluster):
    ann = Visitor(cluster, "ann")
    cluster.variables |= {
        "cluster_users": {"ann": {"ssh_keys": [ann.public_key], "groups": ["lab"]}},
        "slurm_pam_adopt": True,
        "slurm_node_conf": {"Gres": "gpu:1"},
        "slurm_gres_conf": [{"Name": "gpu", "File": "/dev/nvidia0"}],
        "ansible_timeout": 120,
        "cluster_groups": {"lab": None},
        "cluster_mounts": {"/srv/data": {"export": True}, "/scratch": {"source": "tmpfs", "type": "tmpfs"}},
        "cluster_projects_folder": "/srv/data",
        "cluster_projects": {"lab": {"quota": "10M"}},
        "cluster_home_quota": "20M",
    }
    return ann


def batch_job(ann):
    job = ann.runs("head", "sbatch --parsable --mem=100 --wrap 'echo $(hostname) $(stat -f -c %T .)'")
    return eventually(lambda: ann.tries("head", f"cat slurm-{job}.out").stdout, 600).strip()


def test_site_yml_takes_bare_machines_to_a_job_whose_output_is_on_the_login_host(cluster, ann):
    for host in cluster.lab.hosts:
        keep_the_labs_key_for_admin(cluster, host)
        eventually(lambda host=host: cluster.root(host, "systemctl is-active firewalld; true") == "active", 300)
    cluster.put("gpu1", "/etc/tmpfiles.d/gpu.conf", DEVICE)
    cluster.root("gpu1", "systemd-tmpfiles --create gpu.conf")
    cluster.site().succeeded()
    assert batch_job(ann) == "gpu1 nfs"
    eventually(lambda: cluster.root("gpu1", "chronyc -c sources | grep -F '^,*,192.168.77.1'; true"), 300)
    assert cluster.site().succeeded().changed == set()


def test_a_job_is_held_to_its_cores_its_memory_and_its_gpus(ann):
    assert ann.runs("head", "srun --mem=100 --cpus-per-task=1 sh -c 'taskset -pc 0-1 $$ >&2; nproc'") == "1"
    greedy = ann.tries("head", "srun --mem=100 dd if=/dev/zero of=/dev/null bs=400M count=1")
    assert "Out Of Memory" in greedy.stderr
    assert "not permitted" in ann.runs("head", f"srun --mem=100 {OPEN}")
    assert "No such device" in ann.runs("head", f"srun --mem=100 --gpus=1 {OPEN}")


@pytest.mark.parametrize(("folder", "megabytes"), [("/srv/data/lab", 10), ("/home/ann", 20)])
def test_a_job_fills_a_folder_over_nfs_only_up_to_its_quota(ann, folder, megabytes):
    fill = f"srun --mem=100 dd if=/dev/zero of={folder}/full bs=1M conv=fsync count="
    ann.runs("head", f"{fill}2")
    assert "quota exceeded" in ann.tries("head", f"{fill}{megabytes + 2}").stderr
    ann.runs("head", f"rm {folder}/full")


def test_a_job_has_a_tmp_of_its_own_that_goes_at_its_end(cluster, ann):
    cluster.root("gpu1", "touch /tmp/the-hosts")
    assert ann.runs("head", "srun --mem=100 sh -c 'touch /tmp/mine; ls /tmp; stat -fc %T /scratch'") == "mine\ntmpfs"
    eventually(lambda: not cluster.root("gpu1", "find /tmp /var/spool/slurm-tmp -name mine"))


def test_a_user_of_the_login_node_has_limits_and_ansibles_user_has_none(cluster, ann):
    limits = "cd /sys/fs/cgroup/user.slice/user-$(id -u).slice; cat memory.max pids.max cpu.max"
    memory, tasks, cpu, period = ann.runs("head", limits).split()
    assert (int(memory) < 800 << 20, tasks, cpu) == (True, "4096", period)
    assert ann.tries("head", "dd if=/dev/zero of=/dev/null bs=900M count=1").returncode
    memory, tasks, cpu = cluster.lab.ssh("head", limits).stdout.split()[:3]
    assert (memory, tasks == "4096", cpu) == ("max", False, "max")


def test_a_hung_nfs_server_closes_the_node_and_ends_no_job_and_no_mount_goes_from_under_one(cluster, ann):
    job = ann.runs("head", "sbatch --parsable --no-requeue --mem=100 --wrap 'sleep 1800'")
    eventually(lambda: ann.runs("head", f"squeue --noheader --jobs={job} --format=%T") == "RUNNING")
    cluster.root("head", "ip rule add ipproto tcp sport 2049 blackhole")
    eventually(lambda: "/srv/data gives no answer" in cluster.node("gpu1").get("Reason", ""), 120)
    cluster.root("head", "ip rule delete ipproto tcp sport 2049 blackhole")
    eventually(lambda: "DRAIN" not in cluster.node("gpu1")["State"], 300)
    fewer = {"cluster_mounts": {"/srv/data": {"export": True}}}
    assert f"where job {job} may use it" in cluster.site(variables=fewer).succeeded().text
    assert cluster.host("gpu1").mount_point("/scratch").exists
    assert ann.runs("head", f"squeue --noheader --jobs={job} --format=%T; scancel {job}") == "RUNNING"
    eventually(lambda: ann.runs("head", "squeue --noheader") == "", 300)


def test_ssh_to_a_node_needs_a_job_there_and_lands_in_it_but_admits_the_admin(cluster, ann):
    assert ann.tries("gpu1", "true").returncode
    assert cluster.lab.ssh("gpu1", "echo $HOME").stdout == "/var/local/home/admin\n"
    job = ann.runs("head", "sbatch --parsable --mem=100 --wrap 'sleep 900'")
    eventually(lambda: ann.runs("head", f"squeue --noheader --jobs={job} --format=%T") == "RUNNING")
    assert f"job_{job}/step_extern" in eventually(lambda: ann.tries("gpu1", "cat /proc/self/cgroup").stdout)
    ann.runs("head", f"scancel {job}")
    eventually(lambda: ann.runs("head", "squeue --noheader") == "")


@pytest.mark.parametrize("order", [("gpu1", "head"), ("head", "gpu1")], ids=" then ".join)
def test_a_job_runs_with_no_help_after_both_have_rebooted(cluster, ann, order):
    cluster.lab.halt("gpu1", "head")
    for host in order:
        cluster.lab.boot(host)
    eventually(lambda: ann.tries("head", "sinfo").returncode == 0, 300)
    assert batch_job(ann) == "gpu1 nfs"


def test_a_node_comes_back_from_scontrol_reboot(cluster, ann):
    def boot():
        return cluster.lab.ssh("gpu1", "cat /proc/sys/kernel/random/boot_id").stdout

    before = boot()
    cluster.root("head", "scontrol reboot gpu1")
    eventually(lambda: boot() not in ("", before), 900)
    assert batch_job(ann) == "gpu1 nfs"


def test_a_removed_node_unmounts_home_and_loses_its_export_until_it_is_resumed(cluster, ann):
    address = cluster.lab.hosts["gpu1"]["address"]
    assert address in cluster.root("head", "exportfs")
    cluster.playbook("remove", nodes="gpu1").succeeded()
    assert cluster.root("gpu1", "findmnt --noheadings --types nfs4; true") == ""
    assert address not in cluster.root("head", "exportfs; firewall-cmd --list-rich-rules")
    cluster.playbook("resume", nodes="gpu1").succeeded()
    cluster.site().succeeded()
    assert batch_job(ann) == "gpu1 nfs"

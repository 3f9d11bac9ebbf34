"""The cluster as the first run leaves it."""

import re

import pytest
from lab.cluster import Run, eventually


@pytest.mark.each_version
def test_an_ordinary_user_runs_a_job_from_the_login_node_and_sacct_shows_it(cluster):
    """A login node with no DNS SRV record finds both the controller and slurmdbd."""
    assert sorted(cluster.user("srun -N2 hostname").split()) == ["c01", "ip-0A000004.example.org"]
    listing = "sacct --noheader -X --parsable2 --format=JobName,User,NodeList,State"
    eventually(lambda: "hostname|researcher|c[01-02]|COMPLETED" in cluster.user(listing))
    assert cluster.setting("AccountingStorageHost") == cluster.hosts_in("slurm_database")[0]


def test_a_host_that_calls_itself_something_else_has_its_inventory_name(cluster):
    assert cluster.user("srun -w c02 printenv SLURMD_NODENAME") == "c02"


@pytest.mark.each_version
@pytest.mark.parametrize(
    ("group", "services"),
    [
        ("slurm_controller", {"slurmctld": "slurm", "munge": "munge"}),
        ("slurm_compute", {"slurmd": "root", "munge": "munge"}),
        ("slurm_login", {"munge": "munge"}),
        ("slurm_database", {"slurmdbd": "slurm", "mariadb": "mysql"}),
        ("slurm_rest", {"slurmrestd": "slurmrestd"}),
    ],
)
def test_services_run_as_their_own_users_and_start_at_boot(cluster, group, services):
    for name in cluster.hosts_in(group):
        for service, user in services.items():
            assert cluster.host(name).service(service).is_running
            assert cluster.host(name).service(service).is_enabled
            assert cluster.root(name, f"ps -o user:20= -p $(systemctl show -P MainPID {service})") == user


@pytest.mark.each_version
def test_every_secret_can_be_read_by_its_owner_alone(cluster):
    database = cluster.hosts_in("slurm_database")[0]
    secrets = [
        *((name, "/etc/munge/munge.key", "munge") for name in cluster.lab.hosts),
        *((name, "/etc/slurm/jwt_hs256.key", "slurm") for name in ("head", database)),
        ("head", "/var/spool/slurmctld/muster/munge.key", "root"),
        ("head", "/var/spool/slurmctld/muster/jwt.key", "root"),
        (database, "/etc/slurm/slurmdbd.conf", "slurm"),
        (database, "/etc/slurm/slurmdbd.password", "root"),
    ]
    for name, path, owner in secrets:
        file = cluster.host(name).file(path)
        assert (name, path, file.user, file.mode) == (name, path, owner, 0o600)
    assert not cluster.host("c01").file("/etc/slurm/jwt_hs256.key").exists


def test_no_secret_is_in_a_journal_or_a_log(cluster):
    secrets = cluster.secrets()
    for name in cluster.lab.hosts:
        logged = cluster.root(name, "journalctl --no-pager --all | grep -v 'sudo\\['; cat /var/log/slurm/*; true")
        assert "ran systemctl" in logged
        assert not [secret for secret in secrets if secret in logged]


@pytest.mark.each_version
def test_compute_nodes_are_configless(cluster):
    assert not cluster.host("c01").file("/etc/slurm/slurm.conf").exists
    assert cluster.root("c01", "sinfo --noheader --format='%P %N'") == "batch* c[01-02]"


@pytest.mark.each_version
def test_a_job_that_names_no_memory_leaves_room_for_others(cluster):
    node = cluster.node("c01")
    shown = cluster.user("srun sh -c 'squeue --noheader --jobs=$SLURM_JOB_ID --Format=tres-alloc:80'")
    assert f"mem={int(node['RealMemory']) // int(node['CPUTot'])}M" in shown


@pytest.mark.each_version
def test_pmix_is_the_default_only_where_it_loads(cluster):
    loads = cluster.lab.ssh("login1", "srun --mpi=pmix true", user="researcher").returncode == 0
    assert loads == (cluster.suite == "trixie")
    assert (cluster.setting("MpiDefault") == "pmix") == loads


@pytest.mark.each_version
def test_a_second_run_changes_and_restarts_nothing_with_one_module_call_on_a_node(cluster):
    started = cluster.start_times()
    # Skipped tasks are shown, as they are without this checkout's ansible.cfg.
    command = ["ansible-playbook", *cluster.inventory(), "site.yml", "-vvv"]
    rerun = Run.of(command, ANSIBLE_DISPLAY_SKIPPED_HOSTS="true").succeeded()
    assert (rerun.changed, rerun.module_calls("c01")) == (set(), 1)
    assert rerun.output.count("\nTASK [") <= 8
    assert rerun.summary.splitlines() == ["Nothing was changed.", "Nothing is left to do."]
    assert cluster.start_times() == started


@pytest.mark.each_version
def test_verify_passes_as_an_ordinary_user(cluster):
    assert "2 of 2 nodes passed, as researcher." in cluster.playbook("verify", user="researcher").succeeded().summary


def test_the_summary_names_a_changed_setting_and_the_run_no_family_that_the_inventory_lacks(cluster):
    variables = {"slurm_conf": {"MaxJobCount": 12345}}
    preview = cluster.site("--check", variables=variables).succeeded()
    run = cluster.site(variables=variables).succeeded()
    assert "restart slurmd\n" not in preview.summary + run.summary
    assert "  head\n    edit /etc/slurm/slurm.conf (MaxJobCount)\n" in run.summary
    assert not re.search("(?i)pbs|grid ?engine|hpc ?pack|telemetry|autoscal|cluster_base|apps", run.output)
    assert "(MaxJobCount)" in cluster.site().succeeded().summary


def test_check_mode_shows_a_change_and_makes_none(cluster):
    assert cluster.site("--check", "--diff").succeeded().changed == set()
    started = cluster.start_times()
    variables = {"slurm_conf": {"MaxJobCount": 4321}, "slurm_prolog": "#!/bin/sh\necho preview\n"}
    preview = cluster.site("--check", "--diff", variables=variables).succeeded()
    assert "+MaxJobCount=4321" in preview.output
    assert "+echo preview" in preview.output
    assert cluster.setting("MaxJobCount") == "10000"
    assert not cluster.host("c01").file("/etc/muster/prolog.d/50-site").exists
    assert cluster.start_times() == started


@pytest.mark.each_version
@pytest.mark.parametrize(
    ("group", "daemon"), [("controller", "slurmctld"), ("compute", "slurmd"), ("database", "slurmdbd")]
)
def test_a_rotated_log_is_reopened_without_a_reconfigure(cluster, group, daemon):
    name, log = cluster.hosts_in(f"slurm_{group}")[0], f"/var/log/slurm/{daemon}.log"
    started = cluster.start_times()
    cluster.root(name, f"logrotate --debug /etc/logrotate.conf && logrotate --force /etc/logrotate.d/{daemon}")
    assert cluster.host(name).file(f"{log}.1").size > 0
    opened = f"readlink /proc/$(systemctl show -P MainPID {daemon})/fd/*"
    eventually(lambda: log in cluster.root(name, f"runuser -u $(stat -c %U {log}) -- sh -c '{opened}; true'").split())
    if daemon != "slurmdbd":
        cluster.user("srun -w c01 true")
        eventually(lambda: cluster.host(name).file(log).size > 0)
    assert "reconfig" not in cluster.host(name).file(log).content_string.lower()
    assert cluster.start_times() == started

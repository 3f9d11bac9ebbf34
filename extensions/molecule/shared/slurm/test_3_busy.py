"""Changes to a cluster on which one job runs throughout."""

import shlex

import pytest
from lab.cluster import eventually

# A shadow has no way to the real munged.
FAILS_OUTSIDE_THE_SHADOW = """
    if io.open("/run/munge/munged.pid") then error("only here") end
    function slurm_job_submit(job, partitions, uid) return slurm.SUCCESS end
    function slurm_job_modify(job, record, partitions, uid) return slurm.SUCCESS end
"""


def sql(cluster, statements):
    command = f"printf %s {shlex.quote(statements)} | mariadb --skip-column-names slurm_acct_db"
    return cluster.root(cluster.hosts_in("slurm_database")[0], command)


@pytest.fixture(scope="module", name="job", autouse=True)
def running_job(cluster):
    job = cluster.start_job("-w c01")
    yield job
    cluster.site(variables={"cluster_allow_removals": True}).succeeded()
    cluster.finish_job(job)


@pytest.fixture(name="unchanged")
def configuration_stays_live(cluster):
    files = "cat /etc/slurm/*.conf /etc/slurm/muster/record.json | sha256sum"
    before = cluster.root("head", files)
    yield
    assert cluster.root("head", files) == before
    assert cluster.setting("HASH_VAL") == "Match"
    assert cluster.user("sinfo --noheader --format='%P %a'") == "batch* up"
    assert len(cluster.user("srun -N2 --mem=50 hostname").split()) == 2


@pytest.mark.usefixtures("unchanged")
@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"slurm_conf": {"SchedulerType": "sched/fastest"}}, ["would not start", "It said:", "sched/fastest"]),
        ({"slurm_plugstack_conf": ["required /no/such.so"]}, ["requires /no/such.so"]),
        ({"slurm_conf": {"MaxJobCuont": 5}}, ["head:", "unrecognized key: MaxJobCuont", "Did you mean MaxJobCount?"]),
        ({"slurm_gres_conf": [{"Name": "scratch", "Cuont": 1}]}, ["gres.conf has no setting Cuont"]),
        ({"slurm_partitions": {"batch": {"hosts": "c[01-03]"}}}, ["Partition batch names c03"]),
    ],
    ids=lambda value: str(value)[:50] if isinstance(value, dict) else "",
)
def test_a_bad_setting_fails_the_run_with_the_reason(cluster, variables, words):
    # On c01 a new gres.conf would be put off for its job's sake, before it is checked.
    cluster.site("--limit", "c02", variables=variables).refused(*words)


@pytest.mark.each_version
@pytest.mark.usefixtures("unchanged")
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"conf": {"SchedulerType": "sched/fastest"}}, ["would not start", "It said:", "sched/fastest"]),
        ({"cgroup_conf": {"ConstrainCorez": "yes"}}, ["would not start", "It said:", "ConstrainCorez"]),
        ({"job_submit_lua": "function ("}, ["would not start", "It said:", "lua"]),
        ({"job_submit_lua": FAILS_OUTSIDE_THE_SHADOW}, ["It said:", "lua", "put back and is live"]),
        ({"conf": {"MaxJobCuont": 5}}, ["unrecognized key: MaxJobCuont", "Did you mean MaxJobCount?"]),
        ({"nodes": {"c02": {"conf": {"Wieght": 5}}}}, ["Wieght", "setting of c02", "Did you mean Weight?"]),
        ({"conf": {"TaskPlugin": "task/afinity"}}, ["task/afinity", "affinity"]),
        ({"plugstack_conf": ["required /no/such.so"]}, ["requires /no/such.so"]),
        ({"cluster_name": "other"}, ["ClusterName would change from cluster to other"]),
    ],
    ids=lambda value: str(value)[:50] if isinstance(value, dict) else "",
)
def test_a_bad_setting_is_refused_or_rolled_back_with_the_reason(library, options, words):
    refusal = library.refusal(**options)
    assert [each for each in words if each not in refusal] == [], refusal


@pytest.mark.usefixtures("unchanged")
def test_a_run_that_would_end_the_job_is_refused_before_any_host_changes(cluster, job):
    started = cluster.start_times()
    run = cluster.site(variables={"slurm_conf": {"SlurmdSpoolDir": "/var/spool/other"}})
    run.refused("Refused: changing SlurmdSpoolDir", f"would end job {job}.")
    assert cluster.start_times() == started


@pytest.mark.each_version
@pytest.mark.usefixtures("unchanged")
@pytest.mark.parametrize(
    ("options", "change"),
    [
        ({"conf": {"StateSaveLocation": "/shared/state"}}, "changing StateSaveLocation"),
        ({"partitions": {"batch": None, "other": {"hosts": "c[01-02]"}}}, "dropping partition batch"),
        ({"conf": {"SlurmdSpoolDir": "/var/spool/other"}}, "changing SlurmdSpoolDir"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_that_would_end_the_job_is_refused_beforehand(cluster, library, job, options, change):
    started = cluster.start_times()
    refusal = library.refusal(**options)
    assert f"Refused: {change}" in refusal
    assert f"would end job {job}." in refusal
    assert cluster.start_times() == started
    assert not cluster.host("head").file("/shared/state").exists


@pytest.mark.each_version
@pytest.mark.usefixtures("unchanged")
def test_a_stopped_controllers_queue_is_asked_before_a_partition_is_dropped(cluster, job):
    cluster.root("head", "systemctl stop slurmctld")
    run = cluster.site("--limit=head", variables={"slurm_partitions": {"other": {}}})
    cluster.root("head", "systemctl start slurmctld")
    eventually(lambda: "is UP" in cluster.root("head", "scontrol ping; true"))
    run.refused(f"job {job} (researcher, wrap): would be ended", "slurmctld stays stopped")


@pytest.mark.usefixtures("unchanged")
def test_a_setting_that_only_slurmd_rejects_is_rolled_back(cluster):
    """That plugin needs the cgroups that this lab has switched off, and no slurmctld loads it."""
    variables = {"slurm_conf": {"TaskPlugin": "task/cgroup"}}
    cluster.site(variables=variables).refused("slurmd did not come up", "put back and is live")


@pytest.mark.usefixtures("unchanged")
def test_a_rollback_keeps_the_cluster_s_id_when_the_database_falters(cluster, library):
    """It turns away the slurmctld that tries the new file, and the old one that then carries on."""
    trigger = """
        create sequence registrations;
        delimiter //
        create trigger faltering before update on cluster_table for each row if new.control_port then
          if nextval(registrations) <= 2 then signal sqlstate '45000'; end if;
        end if//
    """
    identity = cluster.root("head", "cat /var/spool/slurmctld/clustername")
    sql(cluster, trigger)
    refusal = library.refusal(conf={"SchedulerType": "sched/fastest"}, skips_rehearsal=True)
    registrations = int(sql(cluster, "select nextval(registrations); drop trigger faltering")) - 1
    assert "sched/fastest" in refusal
    assert "put back and is live" in refusal
    assert registrations > 2
    assert cluster.root("head", "cat /var/spool/slurmctld/clustername") == identity


@pytest.mark.each_version
def test_the_database_lets_slurmdbd_s_connections_write_the_same_row(cluster):
    assert sql(cluster, "select @@innodb_snapshot_isolation") == "0"


def test_a_partition_made_by_hand_is_not_dropped_under_its_job(cluster, library):
    cluster.root("head", "scontrol create PartitionName=byhand Nodes=c02")
    job = cluster.start_job("-p byhand")
    refusal = library.refusal(conf={"KillWait": 31})
    assert "dropping partition byhand" in refusal
    assert f"job {job}." in refusal
    cluster.finish_job(job)
    cluster.root("head", "scontrol delete PartitionName=byhand")


@pytest.mark.each_version
def test_a_bad_slurmdbd_setting_is_rolled_back_with_its_password(cluster):
    variables = {"slurm_dbd_conf": {"PurgeJobAftr": "1month"}, "slurm_database_password": "a new #pass\\word"}
    run = cluster.site("-vvv", "--limit=slurm_database", variables=variables)
    run.refused("PurgeJobAftr", "put back and is live")
    assert "a new" not in run.output
    eventually(lambda: "cluster" in cluster.user("sacctmgr --noheader show cluster; true"))


@pytest.mark.each_version
def test_a_new_database_password_is_set_on_both_sides(cluster):
    variables = {"slurm_database_password": "a new #pass\\word'"}
    run = cluster.site("-vvv", "--diff", "--limit=slurm_database", variables=variables).succeeded()
    assert "a new" not in run.output
    assert "cluster" in cluster.user("sacctmgr --noheader show cluster")


def test_a_busy_node_keeps_its_processors_and_fails_alone(cluster, job):
    run = cluster.site(
        variables={"slurm_conf": {"KillWait": 32}}, host_variables={"c01": {"slurm_node_conf": {"CPUs": 1}}}
    )
    assert run.refused(f"Changing the processors or GRES of c01 would end job {job}").failed == {"c01"}
    assert cluster.setting("KillWait") == "32 sec"


@pytest.mark.each_version
def test_a_plain_setting_restarts_nothing_and_leaves_a_closed_partition_closed(cluster):
    cluster.root("head", "scontrol update PartitionName=batch State=DOWN")
    started = "systemctl show -P ActiveEnterTimestampMonotonic slurmctld"
    before = cluster.root("head", started)
    cluster.site(variables={"slurm_conf": {"killwait": 33, "PreemptMode": False}}).succeeded()
    assert (cluster.setting("KillWait"), cluster.setting("PreemptMode")) == ("33 sec", "OFF")
    assert cluster.root("head", started) == before
    assert cluster.user("sinfo --noheader --format=%a") == "down"
    assert "killwait=33" in cluster.root("c01", "cat /run/slurm/conf/slurm.conf")
    cluster.root("head", "scontrol update PartitionName=batch State=UP")


@pytest.mark.each_version
def test_partitions_share_a_node_and_scripts_and_lists_take_effect(cluster):
    lua = """
        function slurm_job_submit(job, partitions, uid) job.comment = "seen" return slurm.SUCCESS end
        function slurm_job_modify(job, record, partitions, uid) return slurm.SUCCESS end
    """
    variables = {
        "slurm_partitions": {"batch": {"groups": ["slurm_compute"]}, "all": {"hosts": "c01", "MaxTime": "12:00:00"}},
        "slurm_conf": {
            "SlurmctldParameters": ["idle_on_node_suspend"],
            "SlurmctldLogFile": None,
            "HealthCheckInterval": 2,
        },
        "slurm_topology_conf": [{"Nodes": "c[01-02]", "SwitchName": "s0"}],
        "slurm_prolog": "#!/bin/sh\r\ntouch /tmp/prolog-$SLURM_JOB_ID\r\n",
        "slurm_epilog": "#!/bin/sh\ntouch /tmp/epilog-$SLURM_JOB_ID",
        "slurm_health_check": "#!/bin/sh\necho $SLURMD_NODENAME > /tmp/health",
        "slurm_job_submit_lua": lua,
    }
    cluster.site("--limit", "head,login1,c02", variables=variables).succeeded()

    assert cluster.user("sinfo --noheader -p all --format='%N %l'") == "c01 12:00:00"
    assert cluster.setting("SlurmctldParameters") == "idle_on_node_suspend,enable_configless"
    assert "SwitchName=s0" in cluster.root("head", "scontrol show topology")
    # c01 was left out, and has no prolog yet: its jobs must still start.
    short = cluster.user("srun -N2 --mem=50 printenv SLURM_JOB_ID").split()[0]
    assert "Comment=seen" in cluster.user(f"scontrol show job {short}")
    eventually(
        lambda: cluster.root("c02", f"cat /tmp/prolog-{short} /tmp/epilog-{short} && cat /tmp/health; true") == "c02"
    )

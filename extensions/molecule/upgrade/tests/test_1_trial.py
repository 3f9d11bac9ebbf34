"""On the old release: the new binaries judge the cluster before anything stops, and a shadow does no harm."""

import json
import shlex

import pytest
from lab.cluster import eventually
from lab.hosts import CHECKOUT
from lab.other_suites import NEWER_FOLDER
from lab.podman import podman

SPANK = "/usr/local/lib/spank/site.so"
# Slurm's own SPANK plugin stands for a site's: a copy of it stays built for its release.
OLD_SPANK = f"install -D /usr/lib/*/slurm-wlm/spank_pbs.so {SPANK}"
PARTS = {"head": ["primary", "database"], "c01": ["compute"]}
SITE_PACKAGES = f"""
set -e
mkdir -p /tmp/site/new /srv/site && cd /tmp/site
dpkg-deb -x {NEWER_FOLDER}/slurm-wlm-basic-plugins_*.deb new
build() {{
    install -D $2 $1{SPANK} && mkdir $1/DEBIAN
    printf 'Package: site-spank\\nVersion: %s\\nArchitecture: all\\nMaintainer: lab\\n' $1 > $1/DEBIAN/control
    printf 'Depends: %s\\nDescription: test\\n' "$3" >> $1/DEBIAN/control
    dpkg-deb --build $1 /srv/site/$1.deb
}}
build 1 /usr/lib/*/slurm-wlm/spank_pbs.so 'slurmd (<< 25)'
build 2 new/usr/lib/*/slurm-wlm/spank_pbs.so 'slurmd (>= 25)'
dpkg --install /srv/site/1.deb
cd /srv/site
printf 'Filename: ./2.deb\\nSize: %s\\nSHA256: %s\\n' $(stat -c%s 2.deb) $(sha256sum 2.deb | cut -c-64) |
    cat /tmp/site/2/DEBIAN/control - > Packages
echo 'deb [trusted=yes] file:/srv/site ./' > /etc/apt/sources.list.d/site.list
"""


def command(function, **options):
    return f"python3 /opt/shadow_call.py {function} {shlex.quote(json.dumps(options))}"


@pytest.fixture(scope="module", name="call")
def the_library_on_the_head_and_a_node(cluster):
    for host in PARTS:
        for source in ("plugins/module_utils", "tests/lab/shadow_call.py"):
            podman("cp", str(CHECKOUT / source), f"{cluster.lab.container(host)}:/opt/")
    return lambda host, function, **options: json.loads(cluster.root(host, command(function, **options)))


@pytest.fixture(scope="module", name="job")
def a_running_job_that_slurmctld_has_saved(cluster, built):
    job = cluster.start_job("--nodelist=c01 --job-name=outlives-shadows")
    eventually(lambda: cluster.host("head").run("grep -qa outlives-shadows /var/spool/slurmctld/job_state").rc == 0)
    yield job
    cluster.finish_job(job)


def traces(cluster, host):
    return cluster.root(host, "lsns --noheadings --output=NS,TYPE; find /var/cache /dev/shm -maxdepth 1 | sort")


def test_a_shadow_that_kills_a_job_reaches_no_node(cluster, call, job):
    def kill_it():
        shown = ["root", "squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T"]
        return call("head", "ask", commands=[shown, ["root", "scancel", job], shown], stay=2)["said"]

    eventually(lambda: kill_it() == ["RUNNING", "", "COMPLETING"], seconds=30)
    assert cluster.user(f"squeue --noheader --jobs={job} --format=%T") == "RUNNING"
    assert cluster.root("head", f"sacct -nXP --jobs={job} --format=State") == "RUNNING"
    assert f"[{job}.batch]" in cluster.root("c01", "ps -eo args")


def test_job_submit_lua_runs_in_a_shadow_and_can_neither_write_nor_reach_the_database(cluster, call):
    script = """
    function slurm_job_submit(job, partitions, user)
        local file = io.open("/etc/slurm/open/written", "w")
        local has_socket = os.execute("test -e /run/mysqld/mysqld.sock")
        slurm.log_user("wrote %s, socket %s", tostring(file ~= nil), tostring(has_socket == true))
        return slurm.ERROR
    end
    function slurm_job_modify() return slurm.SUCCESS end
    """
    conf = cluster.root("head", "test -S /run/mysqld/mysqld.sock && cat /etc/slurm/slurm.conf")
    proposed = {"slurm.conf": f"{conf}\nJobSubmitPlugins=lua\n", "job_submit.lua": script}
    cluster.root("head", "mkdir -m 777 /etc/slurm/open")
    try:
        said = call("head", "ask", commands=[["researcher", "sbatch", "--wrap=true"]], proposed=proposed)["said"]
    finally:
        cluster.root("head", "rmdir /etc/slurm/open")
    assert "wrote false, socket false" in said[0]


def test_a_shadow_that_does_not_start_says_why_in_slurms_words(cluster, call):
    conf = cluster.root("head", "cat /etc/slurm/slurm.conf")
    asked = call("head", "ask", commands=[], proposed={"slurm.conf": f"{conf}\nPartitionName=x Nodes=nosuch\n"})
    assert "nosuch" in asked["fault"]
    assert "Connection refused" not in asked["fault"]


def test_a_killed_shadow_leaves_no_process_or_file(cluster, call):
    before, controllers = traces(cluster, "head"), "pgrep --count --full '^/usr/sbin/slurmctld -D$' || true"
    pid = cluster.root("head", f"{command('ask', commands=[], stay=120)} >/dev/null 2>&1 </dev/null & echo $!")
    eventually(lambda: cluster.root("head", controllers) != "0")
    assert traces(cluster, "head") != before
    cluster.root("head", f"kill -KILL {pid}")
    eventually(lambda: traces(cluster, "head") == before, seconds=20)
    assert cluster.root("head", controllers) == "0"


def test_a_sound_cluster_passes_and_the_trial_leaves_nothing(cluster, call, new, job):
    for host, parts in PARTS.items():
        before = traces(cluster, host)
        found = call(host, "trial", name=host, parts=parts, to=new.release)
        assert (found["refusals"], found["untried"]) == ([], [])
        assert not any("Incompatible" in each for each in found["warnings"]), "a plugin of the old packages was in view"
        assert traces(cluster, host) == before


@pytest.fixture(scope="module", name="faulty")
def a_cluster_with_three_faults_that_the_old_release_takes(cluster, job):
    for host in cluster.lab.hosts:
        cluster.root(host, OLD_SPANK)
    faults = {
        "slurm_conf": {**cluster.variables["slurm_conf"], "MpiDefault": "pmix"},
        "slurm_plugstack_conf": [f"required {SPANK}"],
        "slurm_partitions": {"batch": {"Nodes": "ALL"}, "gold": {"Nodes": "ALL", "AllowQos": "nosuch"}},
    }
    cluster.site(variables=faults).succeeded()
    yield
    cluster.site().succeeded()
    for host in cluster.lab.hosts:
        cluster.root(host, f"rm -f {SPANK}")


@pytest.mark.parametrize("arguments", [["--check"], []], ids=["check", "real"])
def test_a_missing_mpi_plugin_an_old_spank_plugin_and_a_rejected_setting_are_refused_before_anything_stops(
    cluster, new, faulty, arguments
):
    packages = "dpkg-query --show '*slurm*'; sha256sum /etc/slurm/slurm.conf"
    before = cluster.start_times(), cluster.root("head", packages)
    cluster.playbook("upgrade", *arguments, upgrade_to=new.release).refused(
        f"On c[01-03],login1: MpiDefault names pmix, which the packages of Slurm {new.version} lack",
        f"On c[01-03],login1: plugstack.conf requires {SPANK}, which is built for another release",
        f"On head: slurmctld {new.version} does not start",
        "Partition gold has an invalid AllowQOS (nosuch)",
    )
    assert (cluster.start_times(), cluster.root("head", packages)) == before
    assert "drain" not in cluster.user("sinfo --noheader --format=%T")
    assert cluster.user("srun --mem=50 --nodelist=c02 echo works") == "works"


def test_a_spank_plugin_whose_package_moves_with_slurm_is_not_refused(cluster, call, new, faulty):
    cluster.put("c01", "/root/site-packages", SITE_PACKAGES)
    try:
        cluster.root("c01", "bash /root/site-packages")
        found = call("c01", "trial", name="c01", parts=["compute"], to=new.release)
    finally:
        cluster.root("c01", f"rm -f /etc/apt/sources.list.d/site.list; dpkg --purge site-spank; {OLD_SPANK}")
    assert [each.split()[0] for each in found["refusals"]] == ["MpiDefault"]
    assert not found["untried"]

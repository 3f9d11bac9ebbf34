"""The rehearsal as a library call, beside a full cluster with many kinds of queued jobs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab.cluster import eventually
from lab.rehearsals import Rehearsals, fates

pytestmark = pytest.mark.each_version

QUEUED = {
    "plain": "--time=10",
    "long": "--time=2-0",
    "flexible": "--time=2-0 --time-min=2:00:00",
    "stiff": "--time=2-0 --time-min=1-1",
    "held": "--time=2-1 --hold",
    "later": "--time=2-2 --begin=now+1day",
    "array": "--time=2-3 --array=1-50",
    "dependent": "--time=2-4 --dependency=afterany:{plain}",
    "follower": "--time=11 --dependency=afterany:{long}",
    "either": "--time=2-0 --partition=batch,side",
    "wide": "--time=12 --nodes=2",
    "large": "--time=13 --mem=900",
    "fast": "--time=14 --constraint=fast --hold",
    "licensed": "--time=15 --licenses=solver:3",
    "aside": "--time=16 --partition=side --hold",
}
LUA = "function slurm_job_submit(job) return slurm.{} end\nfunction slurm_job_modify() return slurm.SUCCESS end\n"


def setting(line):
    return ["slurm.conf", r"\Z", f"{line}\n"]


def of(kind, name, pairs):
    """Of a key that a line has twice, the last counts."""
    return ["slurm.conf", rf"^{kind}Name={name}\b.*", rf"\g<0> {pairs}"]


def script(verdict="SUCCESS", first=""):
    return [setting("JobSubmitPlugins=lua"), ["job_submit.lua", r"\A", first + LUA.format(verdict)]]


NO_SIDE = ["slurm.conf", r"^PartitionName=side .*", ""]
A_DAY = of("Partition", "batch", "MaxTime=1-0")


@pytest.fixture(scope="module", name="jobs", autouse=True)
def busy_queue(cluster, library):
    library.configure(
        conf={"Licenses": "solver:4"},
        partitions={"batch": {"hosts": "c[01-02]"}, "side": {"hosts": "c02"}},
        nodes={"c01": {"conf": {"Features": "fast"}}},
    )
    ids = {
        name: cluster.start_job(f"--job-name={name} --exclusive --partition={partition} --nodelist={node}")
        for name, partition, node in (("first", "batch", "c01"), ("second", "side", "c02"))
    }
    for name, options in QUEUED.items():
        submit = f"sbatch --parsable --job-name={name} --mem=50 --output=/dev/null {options.format(**ids)} --wrap=true"
        ids[name] = cluster.user(submit)
    # slurmctld tells slurmdbd of a queued job up to 5 s later, and what people usually run is read from there.
    eventually(lambda: cluster.root("head", f"sacct -nXP --jobs={ids['long']} --format=State"))
    # Neither is a change's doing, and neither may hide what is.
    cluster.root(
        "head", "scontrol update NodeName=c01 State=DRAIN Reason=fan; scontrol update Partition=batch State=DOWN"
    )
    yield ids
    cluster.user("scancel --me --state=PENDING")
    cluster.root("head", "scontrol update NodeName=c01 State=RESUME; scontrol update Partition=batch State=UP")
    for name in ("first", "second"):
        cluster.finish_job(ids[name])
    plain = {"c01": {"conf": {"Features": None}}}
    library.configure(conf={"Licenses": None}, partitions={"batch": None, "side": None}, nodes=plain)


@pytest.fixture(scope="module", name="rehearsals")
def rehearsals_without_the_plugins_that_rpms_lack(cluster, jobs):
    plugins = cluster.root("head", "ls /usr/lib/*/slurm*/auth_none.so /usr/lib/*/slurm*/cred_none.so").split()
    cluster.root("head", " && ".join(f"mv {path} {path}.away" for path in plugins))
    yield Rehearsals(cluster)
    cluster.root("head", " && ".join(f"mv {path}.away {path}" for path in plugins))


WAITS_FOR_TIME = dict.fromkeys(
    ("long", "stiff", "held", "later", "array", "dependent"), ("waits", "PartitionTimeLimit")
)
CASES = {
    "harmless": ([setting("KillWait=31"), setting("PlugStackConfig=/dev/null")], {}),
    "time": ([A_DAY], {}),
    "fit": (
        [
            of("Node", "c01", "Features=slow"),
            setting("Licenses=solver:2"),
            of("Partition", "batch", "MaxMemPerNode=800"),
        ],
        {},
    ),
    "smaller": ([of("Partition", "batch", "Nodes=c02")], {}),
    "dropped": ([NO_SIDE], {}),
    "no default": ([of("Partition", "batch", "Default=NO")], {}),
    "no mpi": ([setting("MpiDefault=nosuch")], {}),
    "no start": ([setting("SchedulerType=sched/fastest")], {}),
    "repair": ([A_DAY], {"today": [setting("SchedulerType=sched/fastest")], "is_down": True}),
    "script": (script("ERROR"), {}),
    "script that fails": (script("SUCCESS + #job.comment"), {}),
    "script that writes": (script(first='assert(io.open("/var/log/submissions", "a"))\n'), {}),
}


@pytest.fixture(scope="module", name="found")
def findings_of_each_case(rehearsals):
    """Side by side, since a rehearsal mostly waits for its shadow's scheduler."""
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(CASES, pool.map(lambda case: rehearsals.of(*case[0], **case[1]), CASES.values())))


def test_a_harmless_change_finds_nothing(found):
    assert {key: value for key, value in found["harmless"].items() if value} == {}


def test_a_lower_time_limit_strands_jobs_whatever_their_reason_says_and_those_that_follow_them(found, jobs):
    assert fates(found["time"]) == {**WAITS_FOR_TIME, "follower": ("waits", f"Dependency on job {jobs['long']}")}
    assert any("--time=2-00:00:00" in shape["options"] for shape in found["time"]["shapes"])


def test_jobs_that_no_node_or_license_would_fit_are_stranded(found):
    assert fates(found["fit"]) == {
        "fast": ("waits", "BadConstraints"),
        "licensed": ("waits", "Licenses"),
        "large": ("waits", "MaxMemPerLimit"),
    }


def test_a_node_in_no_partition_is_of_no_use_and_strands_the_jobs_that_need_it(found):
    assert found["smaller"]["unusable_nodes"] == {"c01": "it would be in no partition"}
    assert fates(found["smaller"]).keys() == {"wide", "fast"}


def test_the_jobs_of_a_dropped_partition_end_or_vanish(found):
    assert fates(found["dropped"])["second"] == ("ends", "Invalid partition (side)")
    assert fates(found["dropped"])["aside"] == ("vanishes", "Invalid partition (side)")
    assert "first" not in fates(found["dropped"])


def test_a_plain_sbatch_or_srun_that_would_stop_working_is_found(found):
    assert found["no default"]["broken_commands"].keys() == {"sbatch", "srun"}
    assert "No partition specified" in found["no default"]["broken_commands"]["sbatch"]
    assert found["no default"]["jobs"] == []


def test_an_srun_that_cannot_load_a_plugin_would_end_the_running_jobs(found):
    assert found["no mpi"]["broken_commands"].keys() == {"srun"}
    assert fates(found["no mpi"])["first"] == ("ends", "its next srun would not start")


def test_a_daemon_that_would_not_start_is_quoted(found):
    assert "sched/fastest" in found["no start"]["not_started"]


def test_a_repair_is_judged_alone_on_the_saved_queue(found):
    assert (found["repair"]["judged_alone"], found["repair"]["not_started"]) == (True, "")
    assert fates(found["repair"]) == fates(found["time"])


def test_a_script_that_rejects_every_job_breaks_sbatch_and_strands_nothing(found):
    assert (found["script"]["broken_commands"].keys(), found["script"]["jobs"]) == ({"sbatch", "srun"}, [])


def test_a_script_that_fails_on_a_plain_job_is_quoted(found):
    assert "job_submit.lua:1: attempt to get length" in found["script that fails"]["script_error"]


def test_a_script_that_needs_more_than_the_sandbox_is_only_not_rehearsed(cluster, found):
    said = {key: value for key, value in found["script that writes"].items() if value}
    assert said.keys() == {"not_rehearsed"}
    assert "job_submit.lua was not rehearsed" in said["not_rehearsed"][0]
    assert not cluster.host("head").file("/var/log/submissions").exists


def test_with_the_list_of_dangerous_settings_switched_off_the_rehearsal_refuses(rehearsals, jobs):
    result = rehearsals.call("change_without_the_list", partitions={"side": None})
    assert f"the change would end running jobs: job {jobs['second']} (researcher, second)" in result["refused"]


def test_a_job_counts_from_the_moment_of_its_submission_and_until_it_is_changed(cluster, rehearsals):
    """The first of two changes is saved at once, and the second some seconds later."""
    submit = "sbatch --parsable --job-name=fresh --hold --mem=50 --time=3-0 --wrap=true"
    first, second = cluster.user(f"{submit}; {submit}").split()
    limit = of("Partition", "batch", "MaxTime=2-12")
    assert [job["label"] for job in rehearsals.of(limit)["jobs"]] == [first, second]
    cluster.user(f"scancel {first}; scontrol update JobId={second} TimeLimit=5")
    assert rehearsals.of(limit)["jobs"] == []
    cluster.user(f"scancel {second}")


def test_a_shadow_that_has_ended_a_job_reaches_no_node_and_leaves_nothing_when_the_run_is_killed(
    cluster, rehearsals, jobs
):
    traces = (
        "pgrep -c 'slurmctld|munged|unshare|slurmscriptd'; grep -c shadow /proc/mounts; "
        "find /tmp /var/tmp /var/cache /dev/shm /run/shadow -name '*shadow*' -o -name job_state 2>/dev/null; true"
    )
    before = cluster.root("head", traces)
    call = rehearsals.command("rehearsal", edits=[NO_SIDE], linger=600)
    pid = cluster.root("head", f"{call} > /root/lingering 2>&1 & echo $!")
    eventually(lambda: cluster.root("head", "wc -l < /root/lingering") == "2")
    loaded = map(json.loads, cluster.root("head", "cat /root/lingering").splitlines())
    assert [each[jobs["second"]]["State"] for each in loaded if each] == ["COMPLETING"]
    # It has called the node to end that job, and what it reached is in its own network.
    calls = "for pid in $(pgrep --full 'unshare.*--kill-child'); do cat /proc/$pid/net/tcp; done"
    port = f"{int(cluster.setting('SlurmdPort')):04X}"
    eventually(lambda: f":{port} 01 " in cluster.root("head", calls))
    assert cluster.root("head", traces) != before

    cluster.root("head", f"kill -KILL {pid}; rm /root/lingering")

    eventually(lambda: cluster.root("head", traces) == before)
    assert cluster.user(f"squeue --noheader --jobs={jobs['second']} --format=%T") == "RUNNING"
    assert f"[{jobs['second']}.batch]" in cluster.root("c02", "pgrep --list-full slurmstepd")

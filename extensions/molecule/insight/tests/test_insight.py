"""muster why, job and usage, as an ordinary user types them on a login node."""

import json

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._families.insight.waiting import explainer_of
from lab.cluster import Run, eventually
from lab.hosts import CHECKOUT

REASONS = """
import ctypes, glob, re
name_of = ctypes.CDLL(glob.glob("/usr/lib/*/slurm-wlm/libslurmfull.so")[0]).job_state_reason_string
name_of.restype = ctypes.c_char_p
header = re.sub(r"(?s)/[*].*?[*]/", "", open("/tmp/dev/usr/include/slurm/slurm.h").read())
members = re.findall(r"\\b[A-Z][A-Z_0-9]+", re.search(r"enum job_state_reason {([^}]*)}", header)[1])
for number, member in enumerate(members):
    if not member.startswith(("DEFUNCT_", "REASON_END")):
        print(name_of(number).decode())
"""


@pytest.fixture(autouse=True)
def empty_queue(cluster):
    yield
    cluster.root("head", "scancel --user=researcher; scancel --user=root")
    eventually(lambda: not cluster.root("head", "squeue --noheader"))


def submit(cluster, options="", command="sleep 600"):
    return cluster.user(f"sbatch --parsable --mem=50 --chdir=/tmp --output=/dev/null {options} --wrap '{command}'")


def muster(cluster, arguments):
    return json.loads(cluster.user(f"muster {arguments} --format json"))


def answer(cluster, job, *words):
    """Once it has all those words. Slurm takes a moment to give a job its reason."""
    seen = []

    def has_them():
        seen[:] = muster(cluster, f"why {job}")
        return all(each in f"{seen[0]['cause']} {seen[0]['advice']}" for each in words)

    try:
        eventually(has_them)
    except AssertionError:
        raise AssertionError(f"{seen} lacks one of {words}") from None
    return seen[0]


def running(cluster, options="", command="sleep 600"):
    job = submit(cluster, options, command)
    answer(cluster, job, "It is running on head")
    return job


def follow(cluster, advised):
    cluster.user(advised["command"])
    answer(cluster, advised["job"], "It is running on head")


def ended(cluster, job):
    states = f"sacct --noheader --parsable2 --jobs={job} --format=State"
    eventually(lambda: (shown := set(cluster.user(states).split())) and shown.isdisjoint({"PENDING", "RUNNING"}), 180)
    return job


def reportseff(cluster, folder, *jobs):
    """Each job's CPU and time in percent, as the real program has them. It drops the part of a second."""
    for name in ("sacct", "scontrol"):
        (folder / name).write_text(
            f'#!/bin/bash\nssh -F {cluster.lab.ssh_config} researcher@login1 {name} "${{@@Q}}"\n'
        )
        (folder / name).chmod(0o755)
    command = [CHECKOUT / ".venv/bin/reportseff", "--parsable", "--no-color", "--format=JobID,CPUEff,TimeEff", *jobs]
    rows = Run.of(command, PATH=f"{folder}:/usr/bin:/bin").succeeded().output.splitlines()[1:]
    assert [row.split("|")[0] for row in rows] == list(jobs)
    return [[float(cell.strip("%-") or 0) for cell in row.split("|")[1:3]] for row in rows]


def test_every_reason_in_the_installed_slurm_h_gets_an_answer(cluster):
    # Only the header is wanted, and not all that it would bring along.
    cluster.root("head", "dpkg --extract /srv/packages/libslurm-dev_*.deb /tmp/dev")
    cluster.put("head", "/tmp/reasons.py", REASONS)
    reasons = cluster.root("head", "python3 /tmp/reasons.py").split()
    assert len(reasons) > 200
    assert [reason for reason in reasons if not explainer_of(reason)] == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--hold", "You hold it"),
        ("--begin=now+1day", "It may not start before"),
        ("--partition=short --time=60", "it asks for 1 h, and short allows 10 min"),
        ("--qos=brief --time=60", "the QOS brief has a limit of 30 min (MaxWallPJ), and it asks for 1 h"),
        ("--account=grant --time=300", "the account grant has a limit of 120 CPU minutes"),
    ],
)
def test_a_job_starts_once_its_owner_has_followed_the_advice(cluster, options, words):
    follow(cluster, answer(cluster, submit(cluster, options), words))


def test_a_dependency_is_named_with_whether_it_can_still_be_met(cluster):
    first = running(cluster)
    second = submit(cluster, f"--dependency=afterok:{first}")
    third = submit(cluster, f"--dependency=afterany:{second}")
    answer(cluster, second, f"It waits for job {first} to succeed, which is running")
    cluster.user(f"scancel {first}")
    advised = answer(cluster, second, f"It can never start: job {first} had to succeed")
    answer(cluster, third, f"job {second} to end, which can never start itself")
    follow(cluster, advised)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--account=small", "The account faculty has a limit of 1 CPU (GrpTRES), of which 1 CPU is used"),
        ("--qos=single", "The QOS single for researcher has a limit of 1 job (MaxJobsPU)"),
        ("--licenses=solver", "0 of 1 solver are free"),
        ("--ntasks=3", "It is next, and waits for 3 CPUs on 1 node to be free. head could run it: 3 of 4 CPUs"),
    ],
)
def test_a_job_that_waits_for_another_says_what_is_used_up_and_starts_when_that_ends(cluster, options, words):
    first = running(cluster, options)
    second = submit(cluster, options)
    found = answer(cluster, second, words)
    assert ("1 job of researcher" in found["cause"]) == ("limit" in words)
    cluster.user(f"scancel {first}")
    answer(cluster, second, "It is running")


def test_the_jobs_ahead_are_counted_with_the_factor_that_puts_them_there(cluster):
    running(cluster, "--ntasks=4")
    last = submit(cluster)
    urgent = [submit(cluster, "--qos=urgent") for _job in range(3)]
    answer(cluster, last, "3 jobs are ahead of it in batch, mostly because of their QOS")
    answer(cluster, urgent[1], "1 job is ahead of it in batch, mostly because they came first")
    assert cluster.user("muster why").count("Job ") == 4


def test_a_request_that_nothing_can_meet_says_so(cluster):
    job = submit(cluster, "--hold")
    cluster.root("head", f"scontrol update JobId={job} NumNodes=3 && scontrol release {job}")
    answer(cluster, job, "It can never start: it asks for 3 CPUs on 3 nodes, and batch has 1 node")


def test_a_drained_node_and_a_closed_partition_are_named(cluster):
    cluster.root("head", "scontrol update PartitionName=spare State=DOWN")
    answer(cluster, submit(cluster, "--partition=spare"), "The partition spare is DOWN")
    cluster.root("head", "scontrol update NodeName=head State=DRAIN Reason='new disk'")
    answer(cluster, submit(cluster), "out of service is head (new disk)")
    cluster.root("head", "scontrol update NodeName=head State=RESUME; scontrol update PartitionName=spare State=UP")


def test_a_job_that_would_run_into_maintenance_is_told_the_time_that_fits_before(cluster):
    window = "StartTime=now+3hours Duration=60 Nodes=ALL Users=root Flags=MAINT"
    cluster.root("head", f"scontrol create reservation ReservationName=firmware {window}")
    job = submit(cluster)
    follow(
        cluster, answer(cluster, job, "With no time limit, it would run into the maintenance firmware", "--time=02:5")
    )
    cluster.root("head", "scontrol delete ReservationName=firmware")


def test_a_job_that_a_change_has_stranded_names_that_change(cluster):
    running(cluster, "--ntasks=4")
    job = submit(cluster, "--partition=spare --time=120")
    cluster.variables["slurm_partitions"] = {**cluster.variables["slurm_partitions"], "spare": {"MaxTime": "1:00:00"}}
    cluster.site(variables={"slurm_allow_stranding": True}).succeeded()
    (number,) = (
        each["id"] for each in json.loads(cluster.root("head", "muster changes --format json")) if each["jobs"]
    )
    answer(cluster, job, "spare allows 1 h", f"This came with the cluster's change {number}, of")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("no-such-program", "the status 127"),
        ("kill -SEGV $$", "the signal SIGSEGV"),
    ],
)
def test_a_failed_job_says_why(cluster, command, words):
    answer(cluster, ended(cluster, submit(cluster, command=command)), words)


def submit_measured(cluster, options, code):
    """In a container, Slurm can sample only root's processes."""
    command = f'python3 -c "import time; held = [0] * (10 << 20)\n{code}"'
    return cluster.root("login1", f"sbatch --parsable --chdir=/tmp --output=/dev/null {options} --wrap '{command}'")


def test_a_job_that_ran_out_of_memory_is_told_how_much_to_ask_for(cluster):
    job = ended(cluster, submit_measured(cluster, "--mem=50", "time.sleep(600)"))
    answer(cluster, job, "It ran out of memory", "It had 50 MB. Submit it with --mem=100M")


def test_a_job_that_lost_its_node_or_ran_out_of_time_says_so(cluster):
    lost = running(cluster, "--no-requeue")
    cluster.root("head", "scontrol update NodeName=head State=DOWN Reason=power")
    answer(cluster, ended(cluster, lost), "A node failed under it")
    # It may have come back by itself, and Slurm then refuses RESUME.
    cluster.root("head", "scontrol update NodeName=head State=IDLE")
    late = running(cluster, "--time=5")
    cluster.root("head", f"scontrol update JobId={late} TimeLimit=1 && scontrol update JobId={late} EndTime=now+2")
    answer(cluster, ended(cluster, late), "It reached its time limit", "Submit it with --time=")


def test_a_job_that_sleeps_used_nothing_and_one_that_spins_what_the_kernel_gave_it(cluster, tmp_path):
    """How much a spinning job gets depends on the machine's other work, so it notes that itself."""
    spin = 'python3 -c "import time\nwhile time.process_time() < 5: pass"'
    sleeper, spinner = submit(cluster, "--cpus-per-task=2 --time=60", "sleep 8"), submit(cluster, "--time=60", spin)
    slept, spun = (muster(cluster, f"job {ended(cluster, job)}") for job in (sleeper, spinner))
    assert (slept["runs"][0]["cpus"], slept["runs"][0]["cpu_percent"] < 2) == (2, True)
    assert slept["next_time"] == ["--cpus-per-task=1", "--time=00:06:00"]
    use = spun["runs"][0]
    assert use["cpu_percent"] == pytest.approx(100 * 5 / use["seconds"], rel=0.1)
    assert "#SBATCH --cpus-per-task=1" in cluster.user(f"muster job {sleeper}")
    for ours, theirs in zip((slept, spun), reportseff(cluster, tmp_path, sleeper, spinner)):
        assert [ours["runs"][0][f"{name}_percent"] for name in ("cpu", "time")] == pytest.approx(
            theirs, abs=theirs[0] / 5 + 1
        )
    # Far to the west of the cluster, whose last hours must count all the same.
    waste = json.loads(cluster.root("head", "TZ=HST10 muster usage --waste user --format json"))
    assert (waste[0]["user"], waste[0]["idle_cpu_hours"] > 15 / 3600) == ("researcher", True)


def test_a_running_array_shows_each_tasks_cpu_and_memory(cluster):
    array = submit_measured(cluster, "--array=1-2 --mem=200", "while time.process_time() < 2: pass\ntime.sleep(600)")

    def measured():
        runs = json.loads(cluster.root("login1", f"muster job {array} --format json || echo {{}}")).get("runs", ())
        return [each for each in runs if (each["cpu_seconds"] or 0) >= 1]

    eventually(lambda: len(measured()) == 2)
    assert all(40 < each["memory_percent"] < 60 for each in measured())
    assert f"{array}_2  RUNNING" in cluster.user(f"muster job {array}")


def test_usage_shows_what_is_left_of_a_budget_and_how_it_refills(cluster):
    rows = muster(cluster, "usage")
    (grant,) = (row for row in rows if row["budget"])
    assert (grant["account"], grant["budget"], grant["budget_hours"]) == ("grant", "cpu", 2)
    assert (1.9 < grant["left_hours"] <= 2, grant["refills"]) == (True, "Usage halves every 7 d.")
    assert {row["user"] for row in rows} == {"", "researcher"}


def test_under_private_data_another_user_learns_nothing(cluster):
    cluster.site(
        variables={"slurm_conf": {**cluster.variables["slurm_conf"], "PrivateData": "jobs,usage,users"}}
    ).succeeded()
    answer(cluster, submit(cluster, "--account=grant --time=300"), "whose figures Slurm does not show you")
    for job in (ended(cluster, submit(cluster, command="false")), running(cluster), submit(cluster, "--hold")):
        for command in ("why", "job"):
            theirs = cluster.lab.ssh("login1", f"muster {command} {job}")
            assert (theirs.stdout, f"Slurm shows you no job {job}" in theirs.stderr) == ("", True)
    assert "researcher" not in cluster.lab.ssh("login1", "muster usage; muster usage --waste user").stdout

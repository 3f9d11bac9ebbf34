"""What people usually run: how it is read, and how a large site's is bounded."""

from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import requests
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import SlurmConf
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import parse_fields
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal import history, shapes
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.findings import RejectedShape
from hypothesis import given
from hypothesis import strategies as st

DAY = 86400
ACCOUNTING = "AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageEnforce=safe\n"
PARTITIONS = {
    "batch": {"Default": "YES", "DefaultTime": "NONE", "MaxTime": "2-00:00:00", "DefMemPerCPU": "500"},
    "short": {"Default": "NO", "DefaultTime": "00:10:00", "MaxTime": "01:00:00", "DefMemPerNode": "UNLIMITED"},
}
PLAIN = {
    **dict.fromkeys(requests.RECORDED_FIELDS, ""),
    **{"User": "ann", "Partition": "batch", "QOS": "normal", "TimelimitRaw": "2880", "AllocNodes": "1"},
    **{"ReqTRES": "billing=1,cpu=1,mem=500M,node=1", "SubmitLine": "sbatch job.sh"},
}
HELD = ["9", "ann", "(null)", "batch", "(null)", "5:00", "cpu=1,mem=500M,node=1", "N/A", "gres:gpu:a100:2"]
HELD += ["cpu=1,gres/shard=1", "1", "x:3", "ib"]


class Site:
    """sacct and squeue. Each job is the seconds since it ran, and what differs from a plain one."""

    def __init__(self, *jobs, seconds_per_call=0, fault=""):
        self.jobs, self.seconds_per_call, self.fault = jobs, seconds_per_call, fault
        self.elapsed, self.largest_answer = 0, 0

    def partition_settings(self):
        return PARTITIONS

    def accounting_rows(self, entity, fields):
        return [[""], ["06:00:00"]]

    def printed_within(self, seconds, memory_bytes, program, *arguments):
        if self.fault:
            raise MusterError(self.fault)
        options = dict(each.partition("=")[::2] for each in arguments)
        start, end = (int(options[key].removeprefix("now-")) for key in ("--starttime", "--endtime"))
        rows = [
            {**PLAIN, **job, "JobIDRaw": str(n)} for n, (ago, job) in enumerate(self.jobs, 1) if end <= ago <= start
        ]
        self.elapsed += self.seconds_per_call
        self.largest_answer = max(self.largest_answer, len(rows))
        fields = options["--format"].split(",")
        return "".join("".join(row[key] + options["--delimiter"] for key in fields) + "\n" for row in rows)

    def recent(self, conf=ACCOUNTING):
        clock = SimpleNamespace(monotonic=lambda: self.elapsed)
        held = [dict(zip(requests.HELD_FIELDS, HELD))]
        return history.recent(self, SlurmConf.parse(f"{conf}NodeName=c1 RealMemory=9000\n"), clock, lambda: held)


@pytest.fixture(autouse=True)
def everyone_but_a_leaver_resolves(monkeypatch):
    monkeypatch.setattr(history, "ids_of", lambda name: name != "leaver")


@pytest.mark.parametrize(
    ("job", "options"),
    [
        ({}, ""),
        ({"TimelimitRaw": "Partition_Limit"}, ""),
        ({"TimelimitRaw": "360"}, ""),
        ({"TimelimitRaw": "90", "ReqTRES": "cpu=1,mem=700M", "SubmitLine": "srun hostname"}, ""),
        ({"Partition": "short", "TimelimitRaw": "10", "ReqTRES": "cpu=1,mem=9000M,node=1"}, "--partition=short"),
        ({"Partition": "short", "TimelimitRaw": "60"}, "--partition=short --time=01:00:00 --mem=500M"),
        ({"SubmitLine": "sbatch -t 2-0 -p batch --mem=500 job.sh"}, "--partition=batch --time=2-00:00:00 --mem=500M"),
        ({"SubmitLine": "sbatch --wrap ping -t 5 -p ff host"}, ""),
        ({"TimelimitRaw": "UNLIMITED", "SubmitLine": "sbatch -t 0 job.sh"}, "--time=UNLIMITED"),
        ({"Account": "lab", "QOS": "long", "Constraints": "ib&new"}, "--account=lab --qos=long --constraint=ib&new"),
        ({"ReqTRES": "cpu=8,mem=8192M,node=2", "AllocNodes": "2"}, "--nodes=2 --ntasks=8 --mem=4G"),
        ({"ReqTRES": "cpu=8,mem=8192M,node=1", "AllocNodes": "3"}, "--ntasks=8 --mem-per-cpu=1G"),
        ({"ReqTRES": "cpu=1,gres/gpu:a100=2,gres/gpu=2,license/x=3"}, "--gres=gpu:a100:2 --licenses=x:3"),
        ({"ReqTRES": "cpu=2,gres/gpu=3,node=2", "AllocNodes": "2"}, "--nodes=2 --ntasks=2 --gpus=3"),
    ],
)
def test_a_shape_has_what_the_job_asked_for_and_no_default_that_it_got(job, options):
    found = Site((5, job)).recent()
    assert [" ".join(shape.request.options) for shape in found.shapes] == [options]
    assert found.left_out == []


def test_each_job_of_30_days_counts_once_but_for_our_own_and_those_that_nobody_can_submit_again():
    counted = [(0, {}), (3600, {}), (29 * DAY, {"User": "bob"})]
    others = [(31 * DAY, {}), (5, {"Partition": "muster-proof"}), (5, {"User": "leaver"}), (5, {"Constraints": "\033"})]
    found = Site(*counted, *others).recent().shapes
    assert shapes.rejected(found, {shape.request: "No" for shape in found}) == [RejectedShape("", "No", 3, 2)]
    assert shapes.rejected(found, {found[1].request: "No"}) == [RejectedShape("", "No", 1, 1)]


@pytest.mark.parametrize(("conf", "why"), [("", "there is no accounting"), (ACCOUNTING, "Connection refused")])
def test_without_accounting_the_jobs_that_slurmctld_has_stand_in_and_that_is_said(conf, why):
    found = Site(fault="Connection refused").recent(conf)
    assert found.shapes[0].request.options == (
        "--time=00:05:00",
        "--gres=gpu:a100:2,shard:1",
        "--licenses=x:3",
        "--constraint=ib",
    )
    assert found.left_out == [
        f"What people usually run is taken only from the jobs that slurmctld still has, since {why}."
    ]


def test_a_busy_site_is_read_in_small_answers_and_only_so_far(monkeypatch):
    monkeypatch.setattr(history, "MOST_JOBS", 2000)
    monkeypatch.setattr(history, "_JOBS_PER_SPAN", 500)
    site = Site(*((ago, {}) for ago in range(0, 30 * DAY, 100)))
    found = site.recent()
    assert 2000 <= found.shapes[0].jobs < 2600
    assert site.largest_answer < 600
    assert "from the last 2 days, not 30 days, since reading stops after 2,000 jobs" in found.left_out[0]


def test_a_slow_database_is_not_asked_again_after_the_deadline():
    found = Site((5, {}), (2 * 3600, {}), seconds_per_call=history.MOST_SECONDS).recent()
    assert found.shapes[0].jobs == 1
    assert "from the last 60 minutes" in found.left_out[0]


def test_of_too_many_shapes_the_largest_are_tried_however_rare_and_the_rest_is_said():
    counts = {((f"--mem={size}M", "--time=00:05:00"), user): 9 for size in range(1, 1000) for user in ("ann", "bob")}
    rare = [("--mem=2G",), ("--time=9-00:00:00",), ("--partition=big", "--mem=5M"), ("--gres=gpu:a100:1",)]
    tried, sentence = shapes.chosen(counts | {(options, "eve"): 1 for options in rare})
    assert len(tried) == shapes.MOST_SHAPES
    assert set(rare) < {shape.request.options for shape in tried}
    assert (tried[0].jobs, tried[0].users) == (18, {"ann", "bob"})
    assert sentence.startswith("Of 1,003 shapes of jobs, the 300 largest and most used were tried")


@given(st.lists(st.text("019-:,=|gpu/MG \n(", max_size=9) | st.text(max_size=5), min_size=12, max_size=12))
def test_whatever_users_wrote_stays_in_its_field(texts):
    row = "".join(f"{text}<end>" for text in ["7", *texts])
    held = requests.held_in(parse_fields(f"{row}\n1{row}\n", "<end>", requests.HELD_FIELDS))
    assert [(job.user, ids) for job, ids in held] == [(texts[0], [7, 17])]
    recorded = requests.parse_recorded("".join(f"{text}<end>" for text in ["7", *texts[:9]]), "<end>")
    assert [(job.constraint, ids) for job, ids in recorded] == [(texts[7], [7])]


def test_an_answer_that_is_cut_short_is_an_error_that_shows_no_command_line():
    with pytest.raises(MusterError, match=r"^sacct printed something other than whole jobs$"):
        requests.parse_recorded("7<end>srun --password=x<end>", "<end>")

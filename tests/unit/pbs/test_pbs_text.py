import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs import replies, values
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.installation import parse_conf, with_settings
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.server import scheduled_resources, with_scheduled
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.stages import mom_config
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.openpbs.commands import as_pbs_json


def qstat(*names):
    return as_pbs_json(
        {
            "pbs_server": "head",
            "Jobs": {f"{at}.head": {"Job_Name": name, "job_state": "Q"} for at, name in enumerate(names)},
        }
    )


@given(st.lists(st.text('01.e+-nainf"{}:, \n', max_size=6), min_size=1, max_size=4))
def test_every_job_is_read_with_its_text(names):
    jobs, unreadable = replies.parse_jobs(qstat(*names))
    assert ([job.name for job in jobs], unreadable) == (names, [])


def test_stray_quotes_are_kept_and_a_job_past_repair_is_named():
    printed = qstat("a", "b", "c").replace('"a"', '"say "hi""').replace('"b"', '"x", ]\n oops')
    jobs, unreadable = replies.parse_jobs(printed)
    assert ([job.name for job in jobs], unreadable) == (['say "hi"', "c"], ["1.head"])


@pytest.mark.parametrize("printed", ["", "Job id  Name", qstat("nan", "b")[:-30]])
def test_half_a_reply_is_an_error(printed):
    with pytest.raises(MusterError, match="no whole list"):
        replies.parse_jobs(printed)


def test_each_entry_of_a_limit_is_kept():
    printed = "Queue q\n    max_run = [o:PBS_ALL=10]\n    max_run = [u:researcher=1]\n"
    printed += "    max_run_res.ncpus = [g:PBS_GENERIC=16]\n"
    limits = replies.parse_limits(replies.parse_listing(printed)["Queue"]["q"])
    assert [(each["resource"], each["kind"], each["value"]) for each in limits] == [
        ("", "overall", "10"),
        ("", "user", "1"),
        ("ncpus", "group", "16"),
    ]


@given(st.text("Node a=\t\n1:+'", max_size=30))
def test_any_text_is_a_listing_and_a_select(text):
    assert all(isinstance(count, int) for count, needs in replies.parse_chunks(text))
    assert all("\n" not in name for name in replies.parse_listing(text)["Node"])


@pytest.mark.parametrize(
    ("value", "text"),
    [("1.5gb", "1536mb"), ("1 GB", "1gb"), (1024, "1kb"), (1000, "1000b"), (0, "0b"), ("2gw", "16gb")],
)
def test_sizes_are_written_whole(value, text):
    assert values.written(value, "size") == text


@given(st.integers(0, 2**60))
def test_a_size_reads_back_the_same(size):
    assert values.size_in_bytes(values.written(size, "size")) == size


@given(st.dictionaries(st.sampled_from("abc"), st.text("1e5 =.JobId:", max_size=12)))
def test_a_jobs_resources_are_read_as_plain_qstat_prints_them(resources):
    lines = "".join(f"    Resource_List.{name} = {text}\n" for name, text in resources.items())
    assert replies.parse_job_resources(f"Job Id: 1.h\n    queue = q\n{lines}\nJob Id: 2.h\n") == {
        "1.h": resources,
        "2.h": {},
    }


def test_pbs_conf_keeps_the_sites_lines():
    typed = '# ours\r\nPBS_SERVER="old"\r\n\r\nPBS_SCP=/usr/bin/scp'
    edited = with_settings(typed, {"PBS_SERVER": "head", "PBS_START_MOM": "1"})
    assert edited == "# ours\nPBS_SERVER=head\n\nPBS_SCP=/usr/bin/scp\nPBS_START_MOM=1\n"
    assert parse_conf(typed) == {"PBS_SERVER": "old", "PBS_SCP": "/usr/bin/scp"}


@pytest.mark.parametrize("text", ["", "$logevent 0x1ff", "$restrict_user_maxsysid 499\r\n"])
def test_the_moms_configuration_settles_with_one_maxsysid(text):
    edited = mom_config(text, "head", ["$usecp *:/home /home"])
    assert mom_config(edited, "head", ["$usecp *:/home /home"]) == edited
    assert edited.count("maxsysid") == 1
    assert text.strip() in edited


def test_the_schedulers_line_is_edited_in_place():
    text = '# resources: "old"\r\nresources: "ncpus, mem"\r\nother: 1\r\n'
    edited = with_scheduled(text, ["NCPUS", "group_id"], ["mem"])
    assert edited == text.replace("ncpus, mem", "ncpus, group_id")
    assert scheduled_resources(with_scheduled("", ["a"])) == ["a"]

"""What the timeline keeps, what it never keeps, and how `muster changes` shows it."""

import io
import json
from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._cli.main import main
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Origin
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import timeline
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.findings import AffectedJob, Findings
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.timeline_secrets import masked_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_ins.controller import Controller

SECRET = "s3cret-Zq9"
STRANDED = Findings(jobs=[AffectedJob(str(at), "bob", "x", "waits", "PartitionTimeLimit") for at in range(300)])


@pytest.fixture
def controller(tmp_path, shadow):
    controller = Controller(tmp_path)
    controller.build()
    return controller


def changes(controller, *arguments):
    out, err = io.StringIO(), io.StringIO()
    main(["changes", f"--home={controller.head.link}", *arguments], out, err)
    return out.getvalue() + err.getvalue()


def entries(controller):
    return json.loads(changes(controller, "--format=json"))


def test_an_entry_says_who_changed_what_from_where(controller):
    controller.head = replace(controller.head, origin=Origin("alice", "laptop", "3f9c2b1d7e5a4c", True))
    controller.configure(conf={"KillWait": 41})
    row = changes(controller).splitlines()[-1].split()
    assert row[:1] + row[3:] == ["2", "alice", "3f9c2b1d7e+edits", "KillWait", "applied"]
    assert changes(controller, "2").endswith("\n--- slurm.conf\n+KillWait=41\n")
    assert json.loads(changes(controller, "2", "--format=json"))["origin"]["host"] == "laptop"


def test_a_module_that_is_called_by_itself_knows_who_used_sudo(controller, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "carol")
    controller.configure(conf={"KillWait": 41})
    assert entries(controller)[-1]["origin"]["user"] == "carol"


@pytest.mark.parametrize(("allowed", "ending"), [(False, "refused"), (True, "applied")])
def test_an_entry_has_every_job_that_the_change_strands(controller, shadow, allowed, ending):
    shadow.findings = STRANDED
    try:
        controller.configure(conf={"KillWait": 41}, allow_stranding=allowed)
    except MusterError:
        assert not allowed
    last = entries(controller)[-1]
    assert last["ending"] == ending
    labels = [job.label for job in STRANDED.jobs]
    assert last["jobs"] == [{"fate": "waits", "reason": "PartitionTimeLimit", "labels": labels, "count": 300}]


def test_a_refusal_in_check_mode_is_not_recorded(controller, shadow):
    shadow.findings = STRANDED
    with pytest.raises(MusterError):
        controller.configure(conf={"KillWait": 41}, dry_run=True)
    assert len(entries(controller)) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("slurm.conf", f"AccountingStoragePass={SECRET}"),
        ("slurm.conf", f'jobcomppass = "two {SECRET}"'),
        ("slurm.conf", f"JobCompLoc=https://elastic:{SECRET}@es/slurm"),
        ("slurm.conf", f"JobCompLoc=https://elastic:a@{SECRET}@es/slurm"),
        ("slurm.conf", f"JobCompLoc=https://{SECRET}@es/slurm"),
        ("slurm.conf", f"JobCompLoc=https://es/slurm?auth={SECRET}"),
        ("slurm.conf", f"JobCompParams=topic=a,sasl.password={SECRET}"),
        ("slurm.conf", f"JobCompParams=token={SECRET}"),
        ("slurmdbd.conf", f"StoragePass={SECRET}"),
        ("plugstack.conf", f"optional /lib/a.so login={SECRET}"),
        ("plugstack.conf", f"required /lib/a.so \\\n  {SECRET}"),
        ("job_submit.lua", f'local k = "{SECRET}"'),
    ],
)
def test_a_secret_is_neither_in_the_diff_nor_in_a_message_that_repeats_it(controller, name, text):
    for files in (({}, {name: text}), ({name: text}, {})):
        said = f"It said: {text}" if name.endswith(".conf") and "plugstack" not in name else f"near '{SECRET}'"
        timeline.refused(controller.head, timeline.files_diff(*files), said)
    assert [each["diff"].split("\n")[0] for each in entries(controller)[1:]] == [f"--- {name}"] * 2
    assert not [path for path in (controller.head.link / "changes").iterdir() if SECRET in path.read_text()]


def test_a_new_password_shows_as_a_change_and_an_ordinary_setting_in_full():
    same = "AuthAltParameters=jwt_key=/etc/k,max_token_lifespan=9"
    diff = timeline.files_diff({"slurm.conf": "JobCompPass=a"}, {"slurm.conf": f"JobCompPass=b\n{same}\n# pw is x"})
    assert diff.text == f"--- slurm.conf\n-JobCompPass=(hidden)\n+JobCompPass=(hidden)\n+{same}\n+# (hidden)\n"


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["required", " ", "\n", "\\", "#", '"', "Pass=", "://", "@", "x", "\r", "?"])))
def test_masking_keeps_every_line_in_its_place(pieces):
    assert len(masked_lines("".join(pieces))) == "".join(pieces).count("\n") + 1


def test_only_root_can_read_it(controller):
    folder = controller.head.link / "changes"
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


@pytest.mark.parametrize(("limit", "value", "kept"), [("MOST_ENTRIES", 3, [5, 6, 7]), ("MOST_BYTES", 150_000, [6, 7])])
def test_the_oldest_entries_go_and_no_number_comes_back(controller, monkeypatch, limit, value, kept):
    monkeypatch.setattr(timeline, limit, value)
    for _each in range(6):
        timeline.refused(controller.head, timeline.files_diff({}, {"gres.conf": "Name=gpu\n" * 20_000}), "x" * 99_999)
    assert [each["id"] for each in entries(controller)] == kept
    assert "(cut here: " in changes(controller, "7")


def test_a_damaged_entry_hides_no_other_and_stops_no_change(controller):
    (controller.head.link / "changes/000001.json").write_text("{")
    controller.configure(conf={"KillWait": 41})
    assert "KillWait" in changes(controller)
    assert "000001.json is damaged" in changes(controller)


def test_a_timeline_that_cannot_be_written_stops_no_change(controller):
    (controller.head.link / "changes").rename(controller.folder / "away")
    (controller.head.link / "changes").touch()
    assert controller.configure(conf={"KillWait": 41})["changed"]


def test_text_stays_text_in_a_terminal(controller):
    head = replace(controller.head, origin=Origin("\x1b[2J"))
    timeline.refused(head, timeline.files_diff({}, {"slurm.conf": "A\x1b=\x07\n"}), "job \x1b]0;x\x07")
    assert (changes(controller) + changes(controller, "2")).replace("\n", "").isprintable()


def test_an_unknown_change_is_an_error(controller):
    assert "There is no change 9" in changes(controller, "9")

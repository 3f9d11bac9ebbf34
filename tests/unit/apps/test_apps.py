import base64
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError, NoAnswerError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.client import Slurm
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import JOB_FIELDS
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.as_user import AppRequest, change
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.catalogue import Catalogue, WebLogin, parse_app
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.connecting import web_link
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.describe import read_app
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.processes import Ports
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.session import Session
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.sessions import Sessions
from ansible_collections.muster.hpc.plugins.module_utils._host.mounts import parse_mounts
from ansible_collections.muster.hpc.plugins.modules.slurm_app import OPTIONS
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

JUPYTER = Path(__file__).parents[3] / "roles/apps/files/jupyterlab.yml"
WORDS = st.sampled_from(
    [
        "name",
        "type",
        "web",
        "vnc",
        "xstartup",
        "attributes",
        "label",
        "select",
        "value",
        "slurm",
        "options",
        "i18n",
        "'",
        "",
    ]
)
YAML = st.recursive(WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=5))


class Controller:
    def __init__(self, folder):
        self.jobs, self.up, self.reply = {}, True, "given"
        self.runner, self.clock = ScriptedRunner(sbatch=self.sbatch, squeue=self.squeue), InstantClock(2**32)
        catalogue = Catalogue({"lab": read_app("lab", JUPYTER)}, "~/apps", [20000, 20001])
        slurm = Slurm(Installation(self.runner, fake_prefix(folder, ["sbatch", "squeue"])))
        self.sessions = Sessions(catalogue, slurm, self.clock, str(folder))

    def sbatch(self, arguments, environment):
        self.jobs[7] = next(each for each in arguments if each.startswith("--job-name=")).partition("=")[2]
        if self.reply == "none":
            raise NoAnswerError("no answer.")
        return (
            "7;cluster\n"
            if self.reply == "given"
            else Reply(1, "", "sbatch: error: Socket timed out on send/recv operation")
        )

    def squeue(self, arguments, environment):
        separator = arguments[-1].rpartition(":")[2]
        rows = (
            {"JobID": str(key), "Name": name, "State": "PENDING", "Reason": "Priority"}
            for key, name in self.jobs.items()
        )
        return (
            "".join(row.get(field, "") + separator for row in rows for field in JOB_FIELDS)
            if self.up
            else Reply(1, "", "down")
        )

    def start(self, name="a"):
        return self.sessions.start("lab", name, {}, {}, dry_run=False)

    def states(self):
        return [(each.state, each.job_id) for each in self.sessions.statuses()]


@pytest.mark.parametrize("reply", ["none", "timed out"])
@pytest.mark.parametrize("up", [True, False])
def test_a_timeout_leaves_no_job_unrecorded(tmp_path, reply, up):
    slurm = Controller(tmp_path)
    slurm.reply, slurm.up = reply, up
    with nullcontext() if up else suppress(MusterError):
        slurm.start()
    slurm.up = True
    assert (slurm.states(), slurm.start()) == ([("PENDING", 7)], ("a", False))


def test_the_module_starts_a_session_once_and_not_in_check_mode(tmp_path):
    slurm, defaults = Controller(tmp_path), {name: each.get("default") for name, each in OPTIONS.items()}
    asked = AppRequest.of({**defaults, "app": "lab", "name": "a"})
    assert (change(slurm.sessions, asked, slurm.runner, dry_run=True), slurm.jobs) == ({"changed": True}, {})
    results = [change(slurm.sessions, asked, slurm.runner, dry_run=False) for _try in range(2)]
    assert [(each["changed"], each["session"]["job_id"]) for each in results] == [(True, 7), (False, 7)]


def test_a_silent_slurm_is_no_end_and_a_reused_job_id_is(tmp_path):
    slurm = Controller(tmp_path)
    slurm.start()
    slurm.up = False
    assert (slurm.states(), slurm.sessions.prune(0, dry_run=False)) == ([("UNKNOWN", 7)], [])
    slurm.up, slurm.jobs = True, {7: "another"}
    assert (slurm.states(), slurm.sessions.prune(0, dry_run=False)) == ([("ENDED", 7)], ["a"])


def test_a_start_that_is_cut_short_takes_no_name(tmp_path, monkeypatch):
    slurm = Controller(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Session, "save", sys.exit)
        slurm.start()
    assert (slurm.states(), slurm.start(), slurm.states()) == ([], ("a", True), [("PENDING", 7)])


def test_of_many_starts_at_once_one_submits(tmp_path):
    slurm = Controller(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        assert sum(started for _name, started in pool.map(slurm.start, "a" * 8)) == 1
    assert [command[0] for command in slurm.runner.commands].count("sbatch") == 1


def test_a_folder_that_is_no_session_is_named_and_kept(tmp_path):
    (tmp_path / "apps/a/notes").mkdir(parents=True)
    with pytest.raises(MusterError, match="apps/a is there, and is no session"):
        Controller(tmp_path).start()
    assert [each.name for each in (tmp_path / "apps/a").iterdir()] == ["notes"]


def test_listing_asks_slurm_once(tmp_path):
    slurm = Controller(tmp_path)
    for name in "abc":
        slurm.start(name)
    slurm.runner.commands.clear()
    assert slurm.sessions.statuses()[2].why == "pending (Priority)"
    assert [command[0] for command in slurm.runner.commands].count("squeue") == 1


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: f"# ours\n\n{text}".replace("GET", "get").replace("type: web", "type: Web"),
    ],
)
def test_an_app_file_reads_the_same_as_people_type_it(tmp_path, retype):
    (tmp_path / "a.yml").write_bytes(retype(JUPYTER.read_text()).encode())
    assert read_app("a", tmp_path / "a.yml") == read_app("a", JUPYTER)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("beforeScript", "beforescript", "Did you mean beforeScript"),
        ("name: folder", "name: a;b", "becomes a shell variable"),
        ("type: text", "type: number", "defaultValue: .* Give a number"),
        ('"{{ PASSWORD }}"', "{{ PASSWORD }}", "Quote a value"),
        ("type: web", "type: vnc", "lacks vnc"),
    ],
)
def test_a_wrong_app_file_names_its_fault(tmp_path, old, new, words):
    (tmp_path / "a.yml").write_text(JUPYTER.read_text().replace(old, new))
    with pytest.raises(MusterError, match=words):
        read_app("a", tmp_path / "a.yml")


@given(st.dictionaries(WORDS, YAML))
def test_any_document_is_an_app_or_gets_a_message(document):
    with suppress(MusterError):
        assert parse_app("a", {"name": "a", "type": "vnc", "vnc": {"xstartup": "x"}, **document}, "it").id == "a"


def test_a_variable_stays_text_in_the_path_the_query_and_the_page():
    request = {
        "method": "POST",
        "path": "{{ A }}{{ NONE }}",
        "query": {"q": "{{ A }}"},
        "form": {"f": "{{ A }}"},
        "absolute": False,
    }
    url, form = web_link(WebLogin(**request), {"A": '"><b>&?'}, "http://x")
    page = base64.b64decode(url.partition(",")[2]).decode()
    assert 'action="http://x/%22%3E%3Cb%3E%26%3F?q=%22%3E%3Cb%3E%26%3F"' in page
    assert ("<b>" in page, form) == (False, {"f": '"><b>&?'})


def test_two_sessions_never_claim_one_port():
    first, second = Ports(29870, 29871), Ports(29870, 29871)
    assert {first.claim(), second.claim()} == {29870, 29871}
    with pytest.raises(MusterError, match="every port"):
        first.claim()


@given(st.text(alphabet="a -\\\t\n", min_size=1))
def test_a_mount_point_may_hold_anything(name):
    escaped = "".join(f"\\{ord(each):03o}" if each in " \\\t\n" else each for each in name)
    (mount,) = parse_mounts(f"1 2 0:3 / /{escaped} rw shared:1 - nfs4 head:/home rw\n")
    assert (mount.target, mount.source, mount.is_remote) == (f"/{name}", "head:/home", True)

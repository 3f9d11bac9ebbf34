"""Each kind of resource, in a folder of the test's and with commands that are functions."""

import base64
import getpass
import os
import subprocess
import threading
import time
from contextlib import suppress
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.files import digest
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._engine.family import Contents, Stage, install_stage
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from ansible_collections.muster.hpc.plugins.module_utils._engine.outcome import Change
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources import files, services
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.base import HEADER
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.files import (
    Block,
    File,
    Folder,
    Program,
    Secret,
    Unwanted,
)
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.services import Mount, Service
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.system import (
    Command,
    Hold,
    Package,
    PackageFile,
    User,
)
from ansible_collections.muster.hpc.plugins.module_utils._engine.visit import apply_installed, apply_resources
from ansible_collections.muster.hpc.plugins.module_utils._host import installing
from ansible_collections.muster.hpc.plugins.module_utils._host.packages import Distribution
from stand_ins.machine import InstantClock, ScriptedRunner

ME = getpass.getuser()
STAGE = Stage("test", "Test")


class Host:
    """A service comes up unless the file of its name says `broken`."""

    def __init__(self, folder):
        self.folder, self.clock = folder, InstantClock(time.time() + 1000)
        self.running, self.enabled, self.installed, self.held = {}, set(), set(), set()
        self.while_installing = lambda arguments, environment: ""
        programs = {name: lambda *asked: "" for name in ("groupadd", "useradd", "restorecon")}
        programs |= {"systemctl": self._systemctl, "journalctl": lambda *asked: "fatal: bad line 1\n"}
        programs |= {"dpkg-query": self._query, "apt-get": self._apt, "apt-mark": self._mark}
        self.runner = ScriptedRunner(**programs)
        self.machine = Machine(self.runner, self.clock)
        self.machine.distribution = Distribution("debian", 13, "apt")

    def write(self, name, content, mode=0o644):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        return str(path)

    def run_service(self, name, text="old"):
        self.running[name] = self.clock.now()
        self.enabled.add(name)
        return self.write(name, text)

    def converge(self, *resources):
        self.outcome = apply_resources(self.machine, Contents(STAGE, resources))
        return [f"{each.verb} {each.subject}".replace(f"{self.folder}/", "") for each in self.outcome.changes]

    def _systemctl(self, arguments, environment):
        verb, name = arguments[0], arguments[-1]
        if verb == "show":
            return "\n".join(self._shown(each) for each in arguments[1:] if not each.startswith("-"))
        if verb in ("stop", "restart"):
            self.running.pop(name, None)
        if verb == "restart" and not ((self.folder / name).exists() and "broken" in (self.folder / name).read_text()):
            self.running[name] = self.clock.now()
        if verb in ("enable", "disable"):
            self.enabled = self.enabled | {name} if verb == "enable" else self.enabled - {name}
        return ""

    def _shown(self, name):
        since = datetime.fromtimestamp(self.running.get(name, 0), timezone.utc)
        return (
            f"ActiveState={'active' if name in self.running else 'failed'}\nSubState=\n"
            f"UnitFileState={'enabled' if name in self.enabled else 'disabled'}\n"
            f"ActiveEnterTimestamp={since:%a %Y-%m-%d %H:%M:%S.%f} UTC\n"
        )

    def _query(self, arguments, environment):
        if "Want" in arguments[1]:
            return "".join(f"hold {name}\n" for name in self.held)
        return "".join(f"installed {name} 1.0\n" for name in self.installed)

    def _apt(self, arguments, environment):
        if "install" not in arguments:
            return ""
        requests = arguments[arguments.index("install") + 1 :]
        reply = self.while_installing(requests, environment)
        self.installed.update(each.partition("=")[0] for each in requests)
        return reply

    def _mark(self, arguments, environment):
        self.held.update(arguments[1:])
        return ""


@pytest.fixture(name="host")
def debian_host(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "REPLACED_FOLDER", tmp_path / "backups/replaced")
    monkeypatch.setattr(services, "UNIT_FOLDER", str(tmp_path / "units"))
    monkeypatch.setattr(installing, "POLICY", tmp_path / "policy-rc.d")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "*")
    return Host(tmp_path)


def mode_of(path):
    return Path(path).stat().st_mode & 0o7777


def test_the_kinds_are_applied_in_their_turns_and_a_second_run_has_nothing_to_do(host, tmp_path):
    wanted = [
        Service("web"),
        Hold(["web"]),
        Package("web"),
        File(f"{tmp_path}/etc/web.conf", "x", ME, "0640"),
        Folder(f"{tmp_path}/etc", ME, "0750"),
    ]
    assert host.converge(*wanted) == [
        "make the folder etc",
        "write etc/web.conf",
        "install web",
        "hold web",
        "start web",
    ]
    assert (mode_of(tmp_path / "etc"), mode_of(tmp_path / "etc/web.conf"), host.enabled) == (0o750, 0o640, {"web"})
    assert host.converge(*wanted) == []


def test_check_mode_names_the_changes_and_makes_none(host, tmp_path):
    host.machine.dry_run = True
    assert (
        len(host.converge(File(f"{tmp_path}/a", "x", ME), Package("web"), User("muster-nobody"), Service("web"))) == 4
    )
    assert list(tmp_path.iterdir()) == []
    assert {tuple(each[:2]) for each in host.runner.commands} == {("dpkg-query", "--show"), ("systemctl", "show")}


def test_what_is_wanted_only_if_missing_is_left_as_the_site_has_it(host, tmp_path):
    path = host.write("a", "the site's", 0o600)
    wanted = [File(path, "ours", ME, only_if_missing=True), Folder(str(tmp_path), ME, "0777", only_if_missing=True)]
    assert (host.converge(*wanted), Path(path).read_text()) == ([], "the site's")


def test_a_wrong_mode_is_repaired_without_a_restart(host):
    path = host.run_service("web", "x")
    Path(path).chmod(0o666)
    assert host.converge(File(path, "x", ME), Service("web", (path,))) == ["set the owner and mode of web"]
    assert mode_of(path) == 0o644


def test_the_file_that_was_there_before_ours_is_kept_once_and_an_edit_of_ours_is_not(host):
    theirs, ours = host.write("theirs", "the site's"), host.write("ours", f"{HEADER}edited")
    for text in ("first", "second"):
        host.converge(File(theirs, text, ME), File(ours, HEADER + text, ME))
    kept = [path for path in files.REPLACED_FOLDER.rglob("*") if path.is_file()]
    assert [(path.name, path.read_text(), mode_of(path)) for path in kept] == [("theirs", "the site's", 0o600)]


def test_a_file_that_its_validator_rejects_is_not_written_and_restarts_nothing(host):
    def check(arguments, environment):
        return Reply(1, "", "syntax error\n") if Path(arguments[-1]).read_text() == "bad" else ""

    path, host.runner.programs["check"] = host.run_service("web"), check
    with pytest.raises(MusterError, match="web stays as it is, since check rejects the new one: syntax error"):
        host.converge(File(path, "bad", ME, validator=("check", "-f")), Service("web", (path,)))
    assert Path(path).read_text() == "old"
    assert not any("restart" in command for command in host.runner.commands)
    good = File(path, "good", ME, validator=("check", "-f"))
    assert host.converge(good, Service("web", (path,))) == ["write web", "restart web"]


def test_a_file_is_put_back_when_its_service_does_not_come_up_on_it(host):
    path = host.run_service("web")
    Path(path).chmod(0o600)
    with pytest.raises(
        MusterError, match=r"web exited\. It said: fatal: bad line 1\. .*web is put back, and it runs again"
    ):
        host.converge(File(path, "broken", ME), Service("web", (path,)))
    assert (Path(path).read_text(), mode_of(path), "web" in host.running) == ("old", 0o600, True)


def test_each_of_two_services_that_do_not_come_up_gets_its_file_back(host):
    paths = {name: host.run_service(name) for name in ("web", "mail")}
    wanted = [each for name, path in paths.items() for each in (File(path, "broken", ME), Service(name, (path,)))]
    with pytest.raises(MusterError, match=r"web is put back.*mail is put back"):
        host.converge(*wanted)
    assert ([Path(path).read_text() for path in paths.values()], set(host.running)) == (["old", "old"], {"web", "mail"})


def test_a_file_is_not_put_back_for_a_service_that_did_not_run_before(host):
    path = host.write("web", "old")
    with pytest.raises(MusterError, match=r"web exited\. It said: fatal: bad line 1$"):
        host.converge(File(path, "broken", ME), Service("web", (path,)))
    assert Path(path).read_text() == "broken"


def test_a_service_that_fails_on_the_old_file_too_is_not_said_to_run(host):
    path = host.run_service("web", "broken before")
    with pytest.raises(MusterError, match="is put back, and it does not come up on that either"):
        host.converge(File(path, "broken", ME), Service("web", (path,)))


@pytest.mark.parametrize(("seconds_after_its_start", "changes"), [(-5, []), (5, ["restart web"]), (500, [])])
def test_a_service_older_than_its_file_is_restarted_unless_that_is_dated_in_the_future(
    host, seconds_after_its_start, changes
):
    path = host.run_service("web")
    os.utime(path, (0, host.clock.now() + seconds_after_its_start))
    host.clock.sleep(10)
    assert (host.converge(Service("web", (path,))), host.converge(Service("web", (path,)))) == (changes, [])


@pytest.mark.parametrize(
    ("options", "verb"),
    [({"outdated": True}, "restart"), ({"incomplete": True}, "reload"), ({"running": False}, "stop")],
)
def test_a_running_service_gets_the_least_that_it_needs(host, options, verb):
    host.run_service("web")
    assert host.converge(Service("web", **options)) == [f"{verb} web"]
    assert [each[1] for each in host.runner.commands if each[1] in ("restart", "reload", "stop")] == [verb]
    assert ("web" in host.enabled) == (verb != "stop")


def test_a_service_for_the_next_boot_is_enabled_and_not_started(host):
    assert (host.converge(Service("web", only_at_boot=True)), host.enabled, host.running) == (
        ["enable web"],
        {"web"},
        {},
    )


@pytest.mark.parametrize("more", [[], [Service("web")]], ids=["alone", "with its service"])
def test_systemd_reads_a_new_unit_once_and_before_any_start(host, tmp_path, more):
    host.converge(*more, File(f"{tmp_path}/units/web.service", "[Unit]", ME))
    verbs = [each[1] for each in host.runner.commands if each[1] in ("daemon-reload", "restart")]
    assert verbs == ["daemon-reload", *["restart"] * len(more)]


def test_a_mount_that_is_gone_is_made_again_though_its_service_is_active(host, tmp_path):
    host.run_service("muster-home")
    host.machine.dry_run = True
    assert host.converge(Mount("muster-home", "head:/home", "/proc"))[-1] == "restart muster-home"
    assert "mount -t nfs4 -o hard,retry=0 head:/home /proc" in host.outcome.diffs[0].after


BLOCK = b"# BEGIN muster.hpc: names\n10.0.0.1 head\n# END muster.hpc: names\n"


@pytest.mark.parametrize("theirs", [b"", b"127.0.0.1 localhost\r\n::1 ip6\r\n", b"# caf\xe9 \xff\n1.1.1.1 a"])
def test_a_block_goes_on_top_and_the_sites_lines_keep_their_bytes(host, theirs):
    path = host.write("hosts", theirs, 0o640)
    assert host.converge(Block(path, "names", "10.0.0.9 old\n")) == ["edit hosts (names)"]
    host.converge(Block(path, "names", "10.0.0.1 head\n"))
    assert (Path(path).read_bytes(), mode_of(path)) == (BLOCK + theirs, 0o640)
    assert host.converge(Block(path, "names", "10.0.0.1 head\n")) == []


def test_a_block_that_an_editor_gave_crlf_is_replaced_where_it_is(host):
    path = host.write("hosts", b"\xe9\r\n" + BLOCK.replace(b"\n", b"\r\n") + b"after\r\n")
    host.converge(Block(path, "names", "10.0.0.1 head\n"))
    assert Path(path).read_bytes() == b"\xe9\r\n" + BLOCK + b"after\r\n"


def test_two_blocks_in_one_file_are_both_written(host):
    path = host.write("hosts", "theirs\n")
    blocks = [Block(path, "names", "a\n"), Block(path, "others", "b\n")]
    assert (len(host.converge(*blocks)), host.converge(*blocks)) == (2, [])


def test_only_the_sites_own_file_is_kept_when_it_is_in_the_way(host, tmp_path):
    wanted = [Unwanted(host.write("ours", "# ours"), "# ours"), Unwanted(host.write("theirs", "x"), "# ours")]
    assert (host.converge(*wanted), host.converge(*wanted)) == (["remove ours", "remove theirs"], [])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"theirs.before-muster": "x"}


def test_another_key_is_replaced_and_its_reader_restarted_without_showing_either(host):
    path, host.machine.secrets = host.run_service("web", "its own key"), {"web": base64.b64encode(b"our key").decode()}
    wanted = [Secret("web", path, ME, digest(b"our key")), Service("web", (path,))]
    assert host.converge(*wanted) == ["put in place the web key", "restart web"]
    assert (Path(path).read_text(), mode_of(path), host.outcome.diffs) == ("our key", 0o600, [])
    assert (files.REPLACED_FOLDER.exists(), host.converge(*wanted)) == (False, [])


def test_a_key_that_the_call_did_not_bring_is_not_written(host):
    path = host.write("key", "its own key")
    with pytest.raises(MusterError, match="key has changed during this run"):
        host.converge(Secret("web", path, ME, digest(b"our key")))
    assert Path(path).read_text() == "its own key"


def test_the_program_is_that_of_the_running_release(host, monkeypatch):
    monkeypatch.setattr(Program, "owner", ME)
    host.machine.program, path = Path(host.write("release", b"new\xff")), host.write("muster", "old")
    assert (host.converge(Program(path)), host.converge(Program(path))) == (["write muster"], [])
    assert (Path(path).read_bytes(), mode_of(path)) == (b"new\xff", 0o755)


def test_a_user_that_the_host_can_look_up_is_left_alone(host):
    assert (host.converge(User(ME, 64030)), host.runner.commands) == ([], [])


def test_a_missing_user_is_made_after_its_group(host):
    host.converge(User("muster-nobody", 64030, 64031))
    group, user = host.runner.commands
    assert group == ["groupadd", "--system", "--gid=64031", "muster-nobody"]
    assert user[:4] == ["useradd", "--system", "--uid=64030", "--gid=muster-nobody"]


def test_only_the_missing_packages_are_installed_and_all_in_one_go(host):
    host.installed.add("a")
    host.converge(Package("a", "a=2"), Package("b", "b=2"), Package("c"))
    assert [each[-3:] for each in host.runner.commands if "install" in each] == [["install", "b=2", "c"]]


def test_a_copy_of_an_image_installs_nothing(host):
    with pytest.raises(MusterError, match="The image lacks packages"):
        apply_installed([Contents(install_stage("Install"), [Package("a")])], host.machine)
    assert host.installed == set()


def test_a_command_gets_its_input_and_a_failure_has_its_words(host):
    host.runner.programs["mend"] = lambda arguments, environment: Reply(1, "", f"cannot read {environment['stdin']}")
    with pytest.raises(MusterError, match="It is torn, and mend could not mend that: cannot read thread"):
        host.converge(Command(["mend"], "It is torn", Change("mend", "it"), stdin="thread"))


def verdict_on_a_start(environment):
    """What policy-rc.d tells a package's script that has this environment."""
    return subprocess.run([installing.POLICY, "web", "start"], env=environment, check=False).returncode


def test_only_our_own_installation_is_kept_from_starting_daemons(host):
    verdicts = []
    host.while_installing = lambda requests, ours: verdicts.extend(map(verdict_on_a_start, (ours, {}))) or ""
    host.converge(Package("web"))
    assert (verdicts, installing.POLICY.exists()) == ([101, 0], False)


@pytest.mark.parametrize("reply", ["", Reply(100, "", "E: no such package")], ids=["succeeds", "fails"])
def test_the_sites_policy_holds_during_an_installation_and_is_back_after_it(host, tmp_path, reply):
    host.write("policy-rc.d", "#!/bin/sh\nexit 104\n", 0o750)
    verdicts = []
    host.while_installing = lambda requests, ours: verdicts.extend(map(verdict_on_a_start, (ours, {}))) or reply
    with suppress(MusterError):
        host.converge(Package("web"))
    assert (verdicts, list(tmp_path.iterdir())) == ([101, 104], [installing.POLICY])
    assert (installing.POLICY.read_text(), mode_of(installing.POLICY)) == ("#!/bin/sh\nexit 104\n", 0o750)


@pytest.mark.parametrize("sites", [{"policy-rc.d": "#!/bin/sh\nexit 104\n"}, {}], ids=["with a policy", "without"])
def test_the_policy_that_a_killed_run_leaves_does_no_harm_and_the_next_run_restores_the_sites(host, tmp_path, sites):
    for name, text in sites.items():
        host.write(name, text, 0o755)
    host.while_installing = lambda requests, environment: os._exit(9)
    if not (child := os.fork()):
        try:
            host.converge(Package("web"))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert verdict_on_a_start({}) == (104 if sites else 0)
    host.while_installing = lambda requests, environment: ""
    host.converge(Package("web"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == sites


class Repository(BaseHTTPRequestHandler):
    def do_GET(self):
        is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'ann:hush/hush').decode()}"
        self.send_response((200 if self.path.startswith("/pbs.deb") else 404) if is_known else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="packages"')
        self.end_headers()
        self.wfile.write(b"a package")

    def log_message(self, *words):
        pass


@pytest.fixture(name="repository")
def address_of_a_repository():
    with HTTPServer(("127.0.0.1", 0), Repository) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_package_files_are_fetched_with_their_login_and_installed_together(host, repository):
    given = []
    host.while_installing = lambda paths, environment: given.append([Path(each).read_text() for each in paths]) or ""
    sources = [f"http://ann:hush%2Fhush@{repository}/pbs.deb?sig=hush", host.write("local.deb", "a local one")]
    assert host.converge(*map(PackageFile, sources)) == ["install pbs.deb", "install local.deb"]
    assert (given, "hush" in str(host.runner.commands)) == ([["a package", "a local one"]], False)


@pytest.mark.parametrize(
    "url",
    [
        "http://ann:hush%2Fhush@{}/missing.deb?sig=hush",
        "http://ann:hush-wrong@{}/pbs.deb",
        "http://ann:hush@hush@{}/pbs.deb",
        "http://ann:hush/hush@{}/pbs.deb",
        "http://ann:hush?hush@{}/pbs.deb",
        "http://ann:hush#hush@{}/pbs.deb",
        "http://ann:hush[hush@{}/pbs.deb",
        "http://{}/pbs.deb?sig=hush hush",
    ],
)
def test_a_urls_password_shows_neither_in_the_error_nor_in_the_change(host, repository, url):
    package = PackageFile(url.format(repository))
    with pytest.raises(MusterError, match=rf"Cannot fetch the package http://{repository}/\w+\.deb: ") as fault:
        host.converge(package)
    host.machine.dry_run = True
    assert "hush" not in f"{fault.value} {host.converge(package)}"

"""Installing, holding and moving Slurm's packages with the real apt and dpkg, which are given a root of their own."""

import hashlib
import os
import shutil
import subprocess
from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.clock import Clock
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply, Runner
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.base import Comparison, apply, compare
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.system import Hold, Package
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import (
    package_leftovers,
    package_moves,
    packages,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.host import SlurmHost
from ansible_collections.muster.hpc.plugins.module_utils._host import installing
from ansible_collections.muster.hpc.plugins.module_utils._host.packages import Distribution

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")

DEBIAN = Distribution("debian", 13, "apt")
NODE = SlurmHost("c01", ["compute"], primary="head")
OLD, NEW, NEWEST = "24.11.5-4", "26.05.5-1", "26.11.0-1"
LIBRARY = {OLD: "libslurm42t64", NEW: "libslurm45t64", NEWEST: "libslurm46"}
BASE = "slurm-wlm-basic-plugins"
NEEDED = ["slurm-client", BASE, "slurm-wlm-jwt-plugin", "slurmd"]


class Host(Runner):
    dies_after_unpacking = ()

    def __init__(self, folder):
        super().__init__(lambda line: None)
        self.root, self.repository, self.index = folder / "root", folder / "repository", {}
        for each in ["etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/dpkg", "var/cache/apt", "var/log/apt"]:
            (self.root / each).mkdir(parents=True)
        self.repository.mkdir()
        (self.root / "var/lib/dpkg/status").touch()
        (self.root / "etc/apt/sources.list").write_text(f"deb [trusted=yes] file:{self.repository} ./\n")
        self.for_dpkg = (f"--root={self.root}", "--force-not-root", "--force-unsafe-io", "--log=/dev/null")
        (folder / "apt.conf").write_text(
            f'Dir "{self.root}/"; Dir::State::status "{self.root}/var/lib/dpkg/status"; APT::Sandbox::User "root";\n'
            + 'Dpkg::Use-Pty "false";\n'
            + "".join(f'DPkg::Options:: "{each}";\n' for each in self.for_dpkg)
        )
        self.own = {"APT_CONFIG": str(folder / "apt.conf"), "DPKG_ADMINDIR": str(self.root / "var/lib/dpkg")}

    def run(self, command, *, environment=None, **options):
        if command[0] == "systemctl":
            return Reply(0)
        if self.dies_after_unpacking and "--no-remove" in command:
            files, self.dies_after_unpacking = self.dies_after_unpacking, ()
            self.output(["dpkg", "--unpack", *files])
            return Reply(137, "", "Killed")
        if command[0] == "dpkg":
            command = ["dpkg", *self.for_dpkg, *command[1:]]
        return super().run(command, environment={**(environment or {}), **self.own}, **options)

    def offer(self, name, version, **fields):
        tree = self.repository / "tree"
        (tree / "DEBIAN").mkdir(0o755, parents=True)
        (tree / name).write_text(version)
        fields = {"Package": name, "Version": version, "Architecture": "all", "Maintainer": "x", **fields}
        control = "".join(f"{key}: {value}\n" for key, value in {**fields, "Description": "x"}.items())
        (tree / "DEBIAN/control").write_text(control)
        file = self.repository / f"{name}_{version}_all.deb"
        subprocess.run(["dpkg-deb", "--build", "-Znone", tree, file], check=True, capture_output=True)
        shutil.rmtree(tree)
        content = file.read_bytes()
        self.index[name, version] = (
            f"{control}Filename: ./{file.name}\nSize: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}\n"
        )
        self.withdraw()

    def withdraw(self, *which):
        """Each is a name or a version."""
        self.index = {key: text for key, text in self.index.items() if not set(key) & set(which)}
        (self.repository / "Packages").write_text("\n".join(self.index.values()))
        shutil.rmtree(self.root / "var/lib/apt/lists", ignore_errors=True)

    def offer_slurm(self, version, needs="munge"):
        library = LIBRARY.get(version, "libslurm37")
        depends = {BASE: needs, "libpmi2-0t64": "munge", library: "munge", "libslurm-dev": f"{library} (= {version})"}
        for name in dict.fromkeys([*NEEDED, *depends]):
            self.offer(name, version, Source="slurm-wlm", Depends=depends.get(name, f"{BASE} (= {version})"))

    def converge(self, *resources):
        machine = Machine(self, Clock())
        seen = Comparison(machine)
        apply(compare(resources, seen), seen)
        return [each.change.subject for each in seen.done]

    def site(self, member=NODE, controller=""):
        done = self.converge(*packages.wanted_slurm(member, DEBIAN, self.slurm(member), controller))
        return done + self.converge(Hold(packages.held_packages(member, DEBIAN, self.slurm(member))))

    def slurm(self, member=NODE):
        return packages.installed_slurm(member, DEBIAN, self)

    def everything(self):
        return {each.name: each.version for each in DEBIAN.builds(self, ["*"])}

    def held(self):
        return DEBIAN.held(self, ["*"])

    def prepare(self, to, member=NODE):
        move = package_moves.plan(self, member, to)
        package_moves.download(self, move)
        package_moves.keep(self, move)
        return move


@pytest.fixture(name="bare")
def bare_host(tmp_path, monkeypatch):
    monkeypatch.setattr(Distribution, "of_this_host", lambda: DEBIAN)
    monkeypatch.setattr(installing, "POLICY", tmp_path / "policy-rc.d")
    monkeypatch.setattr(package_moves, "KEPT", tmp_path / "kept")
    monkeypatch.setattr(package_leftovers, "CONF_FOLDER", tmp_path / "slurm")
    monkeypatch.setattr(package_leftovers, "ROTATION_FOLDER", tmp_path / "logrotate.d")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin:/sbin")
    host = Host(tmp_path)
    host.offer("munge", "1")
    return host


@pytest.fixture(name="host")
def host_with_the_sites_own_packages_of_slurm(bare):
    bare.offer_slurm(OLD)
    bare.converge(*map(Package, [*NEEDED, "libpmi2-0t64", "libslurm-dev"]))
    bare.site()
    return bare


def test_a_new_node_gets_the_controllers_release_with_its_dependencies_though_a_newer_is_offered(bare):
    for version in (OLD, NEW):
        bare.offer_slurm(version)
    bare.site(replace(NODE, packages={"common": []}), controller="24.11.5")
    assert bare.slurm() == {"slurmd": OLD, BASE: OLD}


def test_a_sites_package_with_slurm_in_its_name_keeps_its_own_numbers(bare):
    bare.offer_slurm(OLD)
    bare.offer("site-slurm-tools", "3")
    member = replace(NODE, packages={"common": ["site-slurm-tools", "slurm-client"]})
    bare.site(member, controller="24.11.5")
    bare.offer_slurm(NEW)
    assert package_moves.plan(bare, member, "26.05").new == dict.fromkeys(["slurm-client", "slurmd", BASE], NEW)


@pytest.mark.parametrize(
    ("offered", "controller", "words"),
    [(NEW, "24.11.5", "only as 26.05.5, and slurmctld on head is 24.11.5"), ("21.08.5-2ubuntu1", "", "22.05 or later")],
)
def test_a_slurm_that_could_not_work_is_refused_before_any_package_is_installed(bare, offered, controller, words):
    bare.offer_slurm(offered)
    with pytest.raises(MusterError, match=f"{words}.*slurm_repository"):
        bare.site(controller=controller)
    assert bare.everything() == {}


def test_every_package_of_slurms_source_is_held_and_the_network_monitor_of_that_name_is_not(host):
    host.offer("slurm", "24.11.5-9")
    host.converge(Package("slurm"))
    assert host.site() == []
    assert host.held() == {*NEEDED, "libpmi2-0t64", "libslurm-dev", LIBRARY[OLD]}


def test_a_missing_package_comes_at_the_installed_version_so_that_nothing_is_upgraded(host):
    for version in (OLD, NEW):
        host.offer("slurmrestd", version, Source="slurm-wlm")
    host.site(replace(NODE, parts=["compute", "rest"]), controller="26.05.5")
    assert host.slurm()["slurmrestd"] == OLD


def test_mariadb_is_not_installed_where_it_would_remove_mysql(bare):
    bare.offer("mysql-server", "8")
    bare.offer("logrotate", "1")
    bare.offer("mariadb-server", "11", Conflicts="mysql-server")
    bare.converge(Package("mysql-server"))
    with pytest.raises(MusterError, match=r"would remove mysql-server, so nothing is installed.*StorageHost"):
        bare.converge(*packages.system_packages(replace(NODE, parts=["database"]), DEBIAN))
    assert bare.everything() == {"mysql-server": "8"}


def test_a_package_takes_the_place_of_the_one_that_it_says_it_replaces(bare):
    bare.offer("systemd-timesyncd", "1")
    bare.offer("chrony", "1", Conflicts="systemd-timesyncd")
    bare.converge(Package("systemd-timesyncd"))
    bare.converge(Package("chrony", replaces=("systemd-timesyncd",)))
    assert bare.everything() == {"chrony": "1"}


def test_all_packages_move_to_the_target_and_back_with_no_repository_though_a_newer_release_is_offered(host):
    host.offer("libnew", "1")
    host.offer_slurm(NEW, needs="libnew")
    host.offer_slurm(NEWEST)
    before, held = host.slurm(), host.held()
    move = host.prepare("26.05")
    shutil.rmtree(host.repository)

    package_moves.install(host, move)
    after = {*before, LIBRARY[NEW]} - {LIBRARY[OLD]}
    assert host.slurm() == dict.fromkeys(after, NEW)
    assert host.everything().keys() == {*after, LIBRARY[OLD], "libnew", "munge"}
    assert (after <= host.held(), package_moves.is_back(host)) == (True, False)

    package_moves.go_back(host)
    assert (host.slurm(), held <= host.held(), package_moves.is_back(host)) == (before, True, True)
    package_moves.forget(host)
    assert {path.stem for path in package_moves.KEPT.iterdir()} == {f"{name}_{OLD}" for name in before}


@pytest.mark.parametrize("state", ["ok unpacked", "reinstreq half-installed"])
def test_a_move_that_was_cut_short_is_finished_and_still_goes_back_to_the_old_release(host, state):
    host.offer_slurm(NEW)
    before = host.slurm()
    host.dies_after_unpacking = [f"{package_moves.KEPT}/{name}_{NEW}.deb" for name in ("slurmd", "slurm-client")]
    with pytest.raises(MusterError, match="Killed"):
        package_moves.install(host, host.prepare("26.05"))
    status = host.root / "var/lib/dpkg/status"
    status.write_text(status.read_text().replace("ok unpacked", state, 1))
    assert package_moves.installed_version(host, NODE) == "24.11.5"

    package_moves.install(host, host.prepare("26.05"))

    assert (set(host.slurm().values()), package_moves.plan(host, NODE, "26.05").moves) == ({NEW}, False)
    assert package_moves.kept().new == before


def test_the_way_back_works_from_the_middle_of_a_move(host):
    host.offer_slurm(NEW)
    before = host.slurm()
    host.dies_after_unpacking = [f"{package_moves.KEPT}/slurmd_{NEW}.deb"]
    with pytest.raises(MusterError, match="Killed"):
        package_moves.install(host, host.prepare("26.05"))
    package_moves.go_back(host)
    assert (host.slurm(), package_moves.plan(host, NODE, "24.11").moves) == (before, False)


def test_unpacking_leaves_the_host_and_the_store_as_they_were(host, tmp_path):
    host.offer("libnew", "1")
    host.offer_slurm(NEW, needs="libnew")
    before = host.everything()
    (tmp_path / "trial").mkdir()
    package_moves.unpack(host, package_moves.plan(host, NODE, "26.05"), tmp_path / "trial")
    assert [(tmp_path / "trial" / name).read_text() for name in ("slurmd", "libnew")] == [NEW, "1"]
    assert (host.everything(), package_moves.KEPT.exists()) == (before, False)


def test_a_package_of_slurms_that_the_new_release_lacks_stops_the_move(host):
    host.offer_slurm(NEW)
    host.withdraw("libpmi2-0t64")
    with pytest.raises(MusterError, match=f"c01 lack libpmi2-0t64 at {NEW}"):
        package_moves.plan(host, NODE, "26.05")


def test_a_sites_plugin_stops_the_move_until_it_has_a_new_build_and_then_moves_both_ways(host):
    host.offer("site-spank", "1", Depends="slurmd (<< 25)")
    member = replace(NODE, packages={"compute": ["slurmd", "site-spank"]})
    host.site(member)
    host.offer_slurm(NEW)
    with pytest.raises(MusterError, match="on c01 would remove site-spank"):
        package_moves.plan(host, member, "26.05")

    host.offer("site-spank", "2", Depends="slurmd (>= 26)")
    package_moves.install(host, host.prepare("26.05", member))
    assert (host.everything()["site-spank"], "site-spank" in host.held()) == ("2", True)
    package_moves.go_back(host)
    assert host.everything()["site-spank"] == "1"


def test_a_library_that_the_site_holds_is_not_upgraded(host):
    host.converge(Hold(["munge"]))
    host.offer("munge", "2")
    host.offer_slurm(NEW, needs="munge (>= 2)")
    with pytest.raises(MusterError, match="munge, which is held on c01"):
        package_moves.plan(host, NODE, "26.05")


def test_the_way_back_also_undoes_a_later_move_to_other_names(host):
    before = host.slurm()
    host.offer_slurm(NEW)
    package_moves.install(host, host.prepare("26.05"))
    for name in ("slurm-smd", "slurm-smd-client", "slurm-smd-slurmd"):
        host.offer(name, NEW, Source="slurm-smd", Conflicts=BASE)
    package_moves.install(host, package_moves.plan(host, replace(NODE, package_source="schedmd"), "26.05"))

    package_moves.go_back(host)

    assert host.slurm() == before


def test_only_upgrade_moves_debians_packages_to_schedmds_and_there_is_a_way_back(host):
    theirs = {"": BASE, "-client": "slurm-client", "-slurmd": "slurmd", "-dev": "none", "-libpmi2-0": "none"}
    for suffix, conflict in theirs.items():
        host.offer(f"slurm-smd{suffix}", NEW, Source="slurm-smd", Conflicts=conflict)
    member, before = replace(NODE, package_source="schedmd"), host.slurm()
    assert host.site(member) == []
    assert "Run the playbook upgrade" in packages.source_warnings(member, DEBIAN, before)[0]

    package_moves.install(host, host.prepare("26.05", member))
    assert host.slurm(member) == {f"slurm-smd{suffix}": NEW for suffix in theirs}
    assert (host.site(member), packages.source_warnings(member, DEBIAN, host.slurm(member))) == ([], [])

    package_moves.go_back(host)
    assert host.slurm() == before

"""Distributions, repositories, and what apt, dnf and rpm print or leave behind."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply, Runner
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._engine.repository import checked_repository, repository_files
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import package_leftovers, pam
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.host import SlurmHost
from ansible_collections.muster.hpc.plugins.module_utils._host.apt import parse_simulation
from ansible_collections.muster.hpc.plugins.module_utils._host.dnf import Dnf, parse_transaction
from ansible_collections.muster.hpc.plugins.module_utils._host.package_manager import Effect, Order
from ansible_collections.muster.hpc.plugins.module_utils._host.packages import Distribution, old_python_fault
from ansible_collections.muster.hpc.plugins.module_utils._host.repacking import repack
from hypothesis import given
from hypothesis import strategies as st

NAMES = st.from_regex(r"[a-z][a-z0-9_+-]{1,50}", fullmatch=True)
VERSIONS = st.from_regex(r"[0-9][0-9.]{0,8}-[0-9][a-z0-9._]{0,8}", fullmatch=True)
# As dnf 4.23 printed it.
TABLE = """\
================================================================================
 Package            Architecture Version               Repository          Size
================================================================================
Installing:
 new-tool           x86_64       1-1.el9               system             5.8 k
     replacing  old-tool.x86_64 1-1.el9
Removing:
 slurm-libs         x86_64       24.11.5-1.el9         @epel              2.1 M
Downgrading:
 slurm-slurmd       x86_64       24.11.5-0.el9         @commandline       334 k
     replacing  slurm-slurmd.x86_64 24.11.5-0.el9

Transaction Summary
================================================================================
"""


def answering(*replies):
    answers = iter(replies)
    return SimpleNamespace(run=lambda command, **options: next(answers))


def test_oracle_linux_is_known_by_its_platform():
    described = 'ID="ol"\nID_LIKE="fedora"\nVERSION_ID="9.4"\nPLATFORM_ID="platform:el9"\n'
    assert Distribution.described_by(described) == Distribution("ol", 9, "dnf")


@pytest.mark.parametrize(
    ("described", "fix"),
    [
        ('ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="8.10"\n', "Use Enterprise Linux 9 or later"),
        ('ID=fedora\nVERSION_ID=40\nPLATFORM_ID="platform:f40"\n', "Use Debian, Ubuntu or Enterprise Linux"),
    ],
)
def test_other_distributions_are_refused_with_the_fix(described, fix):
    with pytest.raises(MusterError, match=f"Its Name is not supported. {fix}"):
        Distribution.described_by(f'{described}PRETTY_NAME="Its Name"\n')


def test_the_syntax_error_of_python_3_6_becomes_our_refusal():
    assert "ansible_python_interpreter" in old_python_fault("SyntaxError: future feature annotations is not defined")
    assert old_python_fault("sudo: a password is required") == ""


def test_dnfs_table_gives_what_goes_and_a_package_that_replaces_itself_stays():
    installs = {"new-tool": "1-1.el9", "slurm-slurmd": "24.11.5-0.el9"}
    assert parse_transaction(TABLE) == Effect(installs, ["old-tool", "slurm-libs"])


@given(st.dictionaries(NAMES, st.tuples(VERSIONS, st.booleans(), st.sampled_from(["", "2:"])), max_size=6))
def test_every_row_of_dnfs_table_is_read_also_where_a_long_name_breaks_it(packages):
    def rows(is_removed):
        return "".join(
            f" {name}{chr(10) + ' ' * 20 if len(name) > 18 else ' '}noarch {epoch}{version} epel 1.0 k\n"
            for name, (version, goes, epoch) in packages.items()
            if goes == is_removed
        )

    table = f"Installing weak dependencies:\n{rows(False)}Removing dependent packages:\n{rows(True)}"
    assert parse_transaction(f"{table}\nTransaction Summary\n") == Effect(
        {name: each[0] for name, each in packages.items() if not each[1]},
        [name for name, each in packages.items() if each[1]],
    )


@given(
    st.dictionaries(
        NAMES, st.tuples(VERSIONS, st.sampled_from(["Inst {} (", "Inst {} [1-1] (", "Remv {} ["])), max_size=4
    )
)
def test_every_line_of_apts_simulation_is_read(packages):
    printed = "".join(
        f"{form.format(name)}{version} x [all])\nConf {name}\n" for name, (version, form) in packages.items()
    )
    effect = parse_simulation(printed)
    assert effect.installs == {name: version for name, (version, form) in packages.items() if "Inst" in form}
    assert effect.removes == [name for name in packages if name not in effect.installs]


def test_dnf_is_not_let_remove_what_a_package_obsoletes():
    dnf = Dnf(answering(Reply(1, TABLE, "Operation aborted.")))
    with pytest.raises(MusterError, match="new-tool would remove old-tool, so nothing is installed"):
        dnf.carry_out(Order(["new-tool"], may_remove=["slurm-libs"]))


def test_a_failure_in_dnfs_shell_is_one_though_its_exit_status_is_0():
    dnf = Dnf(answering(Reply(0, TABLE, "Error: Operation aborted.\n"), Reply(0, "", "Error: Transaction failed\n")))
    with pytest.raises(MusterError, match="Transaction failed"):
        dnf.carry_out(Order(["new-tool"], remove=["slurm-libs", "old-tool"]))


@pytest.mark.parametrize("key", ["/etc/key.asc", "-----BEGIN PGP PRIVATE KEY BLOCK-----\nhush"])
def test_a_signing_key_must_be_a_public_keys_text(key):
    with pytest.raises(MusterError, match="gpg --armor --export") as refusal:
        checked_repository({"url": "https://repo.example.org", "signing_key": key}, "slurm_repository")
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("manager", ["apt", "dnf"])
def test_each_of_several_repositories_is_checked_with_its_own_key(manager):
    repositories = [{}, {"url": "file:/a", "signing_key": "A"}, {"url": "file:/b", "signing_key": "B"}]
    *keys, listed = repository_files("slurm", repositories, Distribution("x", 9, manager))
    for key, entry, name in zip(keys, listed.content.split("\n\n"), "AB"):
        assert (key.content, f"file:/{name.lower()}" in entry, key.path in entry) == (f"{name}\n", True, True)
    assert len({key.path for key in keys}) == 2


def test_what_rpm_brings_back_or_renames_is_put_as_it_was_also_after_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(package_leftovers, "CONF_FOLDER", tmp_path)
    monkeypatch.setattr(package_leftovers, "ROTATION_FOLDER", tmp_path / "none")
    for name in ("slurmdbd.conf", "cgroup.conf", "gres.conf", "gres.conf.rpmsave"):
        (tmp_path / name).write_text(f"our {name}")
    before = {path: path.read_text() for path in tmp_path.iterdir()}
    (tmp_path / "slurmdbd.conf.rpmsave").write_text("of an earlier year")

    def transaction():
        with package_leftovers.configuration_kept(Dnf(answering(*[Reply(0)] * 3)), ["slurm"]):
            (tmp_path / "slurmdbd.conf").rename(tmp_path / "slurmdbd.conf.rpmsave")
            (tmp_path / "cgroup.conf").rename(tmp_path / "cgroup.conf.rpmorig")
            for name in ("slurm.conf", "cgroup.conf"):
                (tmp_path / name).write_text("theirs")
            raise MusterError("a script failed")

    with pytest.raises(MusterError):
        transaction()
    assert {path: path.read_text() for path in tmp_path.iterdir()} == before


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg")
def test_a_package_is_made_again_from_its_files_without_its_configuration(tmp_path):
    for name in ("program.real", "secret.conf", "tool.postinst"):
        (tmp_path / name).write_text(f"#!/bin/sh\n# {name}\n")
        (tmp_path / name).chmod(0o755)
    said = {
        "--status": "Package: tool\nStatus: hold ok installed\nVersion: 1\nArchitecture: all\nMaintainer: x\n"
        f"Conffiles:\n {tmp_path}/secret.conf {'0' * 32}\nDescription: x\n",
        "--listfiles": f"/.\n{tmp_path}/program\nlocally diverted to: {tmp_path}/program.real\n"
        f"{tmp_path}/secret.conf\n/gone\n",
        "--control-path": f"{tmp_path}/tool.postinst\n",
    }
    real = Runner(lambda line: None)
    runner = SimpleNamespace(output=lambda command, **how: said.get(command[1]) or real.output(command, **how))

    repack(runner, "tool", tmp_path / "tool.deb")

    real.output(["dpkg-deb", "--raw-extract", f"{tmp_path}/tool.deb", f"{tmp_path}/out"])
    files = {path.name: path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert (sorted(files), "Status" in files["control"]) == (["control", "postinst", "program"], False)
    assert "program.real" in files["program"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("option", ["-Wl,-rpath,/none:{}", "-Wl,-rpath,$ORIGIN/../../pmix", '-DFOLDER="{}"'])
def test_pmix_outside_the_linkers_path_is_found_where_the_plugin_looks(tmp_path, option):
    def build(path, source, *options):
        path.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, *options], input=source, text=True, check=True
        )

    # No machine has a libpmix.so.99 of its own.
    source = 'const char *name = "libpmix.so.99";\n#ifdef FOLDER\nconst char *folder = FOLDER;\n#endif\n'
    build(tmp_path / "lib/slurm/mpi_pmix.so", source, option.format(tmp_path / "pmix"))
    (tmp_path / "lib/slurm/auth_munge.so").touch()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/scontrol").touch(0o755)
    slurm = Installation(Runner(print), str(tmp_path))
    assert not slurm.has_pmix()
    build(tmp_path / "pmix/libpmix.so.99", "int version;")
    assert slurm.has_pmix()


def test_pam_slurm_adopt_is_refused_under_enforcing_selinux_until_it_has_a_policy_module(tmp_path):
    def put(path, text=""):
        Path(tmp_path, path).parent.mkdir(parents=True, exist_ok=True)
        Path(tmp_path, path).write_text(text, encoding="utf-8")

    def check():
        pam.check_possible(SlurmHost("c01", ["compute"]), {"sshd": "x"}, tmp_path)

    put("usr/lib64/security/pam_slurm_adopt.so")
    put("sys/fs/selinux/enforce", "0")
    check()
    put("sys/fs/selinux/enforce", "1")
    with pytest.raises(MusterError, match=r"SELinux on c01.*policy module named pam_slurm_adopt"):
        check()
    put("var/lib/selinux/targeted/active/modules/400/pam_slurm_adopt/cil")
    check()

"""What a shadow is given to read, and what is made of its words."""

import os
import pwd
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import (
    SlurmConf,
    format_line,
    logical_lines,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import plugin_names, programs
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow import files, names
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow.files import Files
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow.sandbox import mount_points
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow.state import State
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow.verdict import Verdict
from hypothesis import given
from hypothesis import strategies as st

ME = pwd.getpwuid(os.getuid()).pw_name
NOWHERE = Path("/nonexistent")


def shadows(text, **others):
    return files.slurm_conf(Files(NOWHERE, {"slurm.conf": text, **others}), "head", {})


@pytest.mark.parametrize("key", programs.PROGRAM_KEYS)
def test_a_shadow_names_no_program_of_the_site_even_from_an_included_file(key):
    text = shadows(f"ClusterName=a {key.upper()}=/site/one\nInclude more\n", more=f"{key}=/site/two\n")
    assert "/site/" not in text
    assert SlurmConf.parse(text).settings[key.lower()] == ["/bin/true"]
    assert SlurmConf.parse(text).get("ClusterName") == "a"


def test_a_power_action_keeps_its_name_and_loses_its_program():
    assert "PowerAction=off Location=slurmctld Program=/bin/true\n" in shadows(
        "PowerAction=off Location=slurmctld Program=/site/off\n"
    )


def test_a_shadow_is_the_only_controller_and_has_none_of_the_clusters_keys_or_folders():
    text = shadows(
        "SlurmctldHost=a(10.0.0.1)\nSlurmctldHost=b\nStateSaveLocation=/real/state\nSlurmctldLogFile=/real/log\n"
        "AuthType=auth/slurm\nAuthAltTypes=auth/jwt\nAuthAltParameters=jwt_key=/real/key,max_token_lifespan=9\n"
        "AccountingStoragePass=/real/munge\nJobCompPass=/real/password\n"
    )
    conf = SlurmConf.parse(text)
    assert "/real/" not in text
    assert conf.controllers == [("head", "127.0.0.1")]
    assert (conf.get("AuthType"), conf.get("SlurmdTimeout")) == ("auth/munge", "0")
    assert conf.get("AuthAltParameters").endswith(",max_token_lifespan=9")


def test_what_cannot_be_read_is_left_for_slurm_to_refuse():
    text = shadows("what is this\nNodeName=c1\nNodeName=c1\n")
    assert text.endswith("what is this\nNodeName=c1\nNodeName=c1\n")


def test_a_missing_included_file_is_not_taken_for_an_empty_one():
    with pytest.raises(MusterError, match="/nonexistent/more, which is missing"):
        shadows("Include more\n")


values = st.text(st.characters(min_codepoint=32, max_codepoint=126, exclude_characters='"'), max_size=12)
settings = st.lists(st.tuples(st.sampled_from(["Prolog", "PROLOG", "Licenses", "TmpFS"]), values), min_size=1)


@given(st.lists(settings, max_size=5))
def test_changing_one_setting_leaves_the_meaning_of_all_others(lines):
    text = "\n".join(map(format_line, lines))
    after = SlurmConf.parse(files.changed(list(logical_lines(text)), {"Prolog": "/bin/true"}))
    assert after.settings == {**SlurmConf.parse(text).settings, "prolog": ["/bin/true"]}


@pytest.mark.parametrize("line", ["StoragePass=s3cret", 'storagepass = "a s3cret"', "StoragePass=a s3cret"])
def test_a_shadow_slurmdbd_has_neither_the_databases_password_nor_its_address(line):
    text = files.slurmdbd_conf(Files(NOWHERE, {"slurmdbd.conf": f"StorageHost=db.site\n{line}\nPurgeJobAfter=1\n"}))
    assert "s3cret" not in text
    assert "db.site" not in text
    assert "PurgeJobAfter=1" in text


def test_the_folders_of_spank_plugins_are_shown_also_from_included_files(tmp_path):
    (tmp_path / "stack.d").mkdir()
    (tmp_path / "stack.d/a.conf").write_text("# required /no/such/x.so\noptional /site/lib/spank/b.so x=1\n")
    (tmp_path / "plugstack.conf").write_text("include stack.d/*.conf\nrequired /tmp/a.so\ninclude plugstack.conf\n")
    shown = {path for path in files.named_paths(Files(tmp_path)) if path.is_absolute()}
    assert shown == {Path("/site/lib/spank"), Path("/tmp/a.so")}


def test_every_nodes_name_resolves_to_loopback_and_an_address_stays_one():
    conf = SlurmConf.parse("NodeName=c1\nNodeName=c2 NodeAddr=c2.ib\nNodeName=c3 NodeAddr=10.0.0.3\n")
    hosts = names.files(conf, ["nobody-of-that-name"], ["vm7"])[Path("/etc/hosts")].splitlines()
    assert hosts[1:] == ["127.0.0.3 c1", "127.0.0.3 c2.ib", "127.0.0.3 vm7"]


@pytest.fixture(name="state")
def a_state_folder(tmp_path):
    folder = tmp_path / "state"
    (folder / "hash.7/job.7").mkdir(parents=True)
    (folder / "muster").mkdir()
    secret = ("hash.7/job.7/script", "hash.7/job.7/environment", "jwt_hs256.key", "muster/key", "trigger_state.old")
    for name, text in {"job_state": "new", "job_state.old": "old", "node_state.old": "old", "clustername": "a"}.items():
        (folder / name).write_text(text)
    for name in secret:
        (folder / name).write_text("private")
    return folder


def test_the_copy_has_the_queue_and_no_key_trigger_or_users_script(state, tmp_path):
    copy = tmp_path / "copy"
    State.read(state).write(copy, ME, (22, 5))
    assert [(copy / name).read_text() for name in ("job_state", "node_state", "clustername")] == ["new", "old", "a"]
    assert (copy / "hash.7/job.7/script").exists()
    assert not any(b"private" in path.read_bytes() for path in copy.rglob("*") if path.is_file())


@pytest.mark.parametrize(("saved", "copied"), [("a", "a|2"), ("a|77", "a|77")])
def test_a_release_that_needs_a_cluster_id_gets_one_without_slurmdbd(state, tmp_path, saved, copied):
    (state / "clustername").write_text(saved)
    State.read(state).write(tmp_path / "copy", ME, (24, 11))
    assert (tmp_path / "copy/clustername").read_text() == copied


def test_the_fault_is_the_daemons_words_without_those_that_every_shadow_says():
    log = (
        "[2026-12-30T10:11:37.712] error: Sending PersistInit msg: Connection refused\n"
        "[2026-12-30T10:11:37.712] error: Association database appears down, reading from state files.\n"
        "slurmctld: Purged files for defunct batch JobId=3\n"
        'slurmctld: error: The option "GetEnvTimeout" is defunct, please remove it from slurm.conf.\n'
        "slurmctld: fatal: Unable to process /run/shadow/etc/topology.conf.\n"
    )
    verdict = Verdict.of(log, "exit status 1")
    assert verdict.fault == "fatal: Unable to process topology.conf"
    assert verdict.remarks == ['error: The option "GetEnvTimeout" is defunct, please remove it from slurm.conf.']


@given(st.text())
def test_a_daemon_that_did_not_start_has_a_fault_whatever_it_said(log):
    assert Verdict.of(log, "signal 11").fault
    assert not Verdict.of(log).fault


@given(st.lists(st.text(" \t\n\\ab", min_size=1), unique=True))
def test_mount_points_are_read_with_the_kernels_escapes(folders):
    def escaped(name):
        return "".join(each if each in "ab" else f"\\{ord(each):03o}" for each in name)

    listed = "".join(f"36 35 98:0 / /{escaped(name)} rw - ext4 /dev/a rw\n" for name in folders)
    assert mount_points(listed) == [Path("/", name) for name in folders]


@pytest.mark.parametrize("key", ["JobContainerType", "NamespaceType"])
@pytest.mark.parametrize("value", ["job_container/tmpfs", "namespace/tmpfs"])
def test_the_plugin_for_a_jobs_own_tmp_is_found_under_its_old_and_its_new_name(key, value):
    assert plugin_names.named(key, value) == {value: ["job_container_tmpfs", "namespace_tmpfs"]}
    assert plugin_names.choices(key, ["namespace_tmpfs", "namespace_linux", "task_cgroup"]) == ["linux", "tmpfs"]

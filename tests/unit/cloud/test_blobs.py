import hashlib
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.jetpack import Jetpack
from ansible_collections.muster.hpc.plugins.module_utils._engine.cloud.blobs import Blob, fetch
from stand_ins.machine import ScriptedRunner, fake_prefix

NEW = "sha256:" + hashlib.sha256(b"new").hexdigest()


def get(tmp_path, downloads=b"new", status=0, force=False, dry_run=False, **blob):
    def jetpack(arguments, environment):
        Path(arguments[-1]).write_bytes(downloads)
        return Reply(status, stderr="connection reset")

    agent = Jetpack(ScriptedRunner(jetpack=jetpack), Path(fake_prefix(tmp_path / "jetpack", ["jetpack"])))
    return fetch(Blob("a.tar", tmp_path / "blobs", "site", **blob), agent, force=force, timeout=1, dry_run=dry_run)


def contents(tmp_path):
    return {path.name: path.read_bytes() for path in (tmp_path / "blobs").iterdir()}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"downloads": b"ne", "status": 1, "force": True}, "connection reset"),
        ({"downloads": b"ne", "checksum": NEW}, "not " + NEW[7:]),
    ],
)
def test_a_broken_download_leaves_the_old_file_and_nothing_else(tmp_path, options, words):
    get(tmp_path, b"old")
    with pytest.raises(MusterError, match=words):
        get(tmp_path, **options)
    assert contents(tmp_path) == {"a.tar": b"old"}


def test_a_file_is_fetched_again_only_for_a_checksum_or_by_force(tmp_path):
    assert get(tmp_path, b"old")["changed"]
    assert not get(tmp_path)["changed"]
    assert get(tmp_path, checksum=NEW, dry_run=True)["changed"]
    assert contents(tmp_path) == {"a.tar": b"old"}
    assert get(tmp_path, checksum=NEW.upper())["checksum"] == NEW
    assert not get(tmp_path, status=1, checksum=NEW)["changed"]
    assert not get(tmp_path, force=True)["changed"]


def test_a_local_folder_is_compared_by_content_and_may_be_the_destination(tmp_path):
    with pytest.raises(MusterError, match="does not exist"):
        get(tmp_path, source_folder=tmp_path)
    for content in (b"one", b"two"):
        (tmp_path / "a.tar").write_bytes(content)
        assert get(tmp_path, source_folder=tmp_path)["changed"]
    assert not get(tmp_path, source_folder=tmp_path / "blobs")["changed"]
    assert contents(tmp_path) == {"a.tar": b"two"}


@pytest.mark.parametrize("name", ["", "../x", "/etc/passwd", "--help", "a/../../b"])
def test_a_name_stays_inside_the_folder(name):
    with pytest.raises(MusterError, match="blob's name"):
        Blob(name, Path("/blobs"))


@pytest.mark.parametrize("checksum", ["sha256:abc", "crc:1234", "a" * 64, "sha256:", "md5:" + "a" * 64])
def test_a_checksum_that_cannot_match_is_refused(checksum):
    with pytest.raises(MusterError, match="Write sha256:DIGEST"):
        Blob("a", Path("/blobs"), checksum=checksum)

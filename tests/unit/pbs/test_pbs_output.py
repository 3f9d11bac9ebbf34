"""Which folders a MoM is told to copy into."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base import home
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs import output
from ansible_collections.muster.hpc.plugins.module_utils._host import mounts
from hypothesis import given
from hypothesis import strategies as st


@pytest.fixture(name="shared")
def shared_folders_of_a_host(tmp_path, monkeypatch):
    def shared(*mounted, fstab="", exported="", head=None, config=""):
        rows = (each.split() for each in ("/ ext4 /dev/vda rw", *mounted))
        table = "".join(f"1 1 8:1 /v {at} {options} - {kind} {source} rw\n" for at, kind, source, options in rows)
        monkeypatch.setattr(mounts, "all_mounts", lambda: mounts.parse_mounts(table))
        for name, text in (("FSTAB", fstab), ("EXPORTED", exported)):
            monkeypatch.setattr(output, name, tmp_path / name)
            (tmp_path / name).write_text(text)
        return output.shared_folders(head, config)

    monkeypatch.setattr(home, "has_our_mount", lambda: False)
    return shared


def test_the_topmost_network_mounts_are_shared(shared):
    mounted = ["/home autofs auto.home rw", "/home/ann nfs4 f:/ann rw", "/homework lustre m:/w rw", "/scratch xfs d rw"]
    assert shared(*mounted) == ["/home", "/homework"]


@pytest.mark.parametrize(
    "mounted",
    [
        "/ nfs f:/image rw",
        "/var/spool/pbs nfs f:/n1 rw",
        "/apps nfs f:/apps ro",
        "/mnt/mine fuse.sshfs far: rw",
        "/scratch autofs systemd-1 rw",
        r"/my\040data nfs f:/d rw",
    ],
)
def test_a_hosts_own_folders_and_those_that_cannot_be_written_or_named_are_not(shared, mounted):
    assert shared(mounted, "/data nfs f:/data rw") == ["/data"]


def test_a_folder_is_shared_while_its_server_is_down_and_on_the_host_that_serves_it(shared):
    fstab = "f:/a /a/ nfs defaults 0 0\n#f:/b /b nfs defaults\nf:/c /c nfs noauto\n/dev/vdb /d ext4 defaults\n"
    assert shared(fstab=fstab, exported="/home\t10.0.0.0/8(rw)\n") == ["/a", "/home"]


def test_a_home_that_links_into_a_shared_folder_is_shared(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(home, "HOME", tmp_path / "home")
    home.HOME.symlink_to("/shared/home")
    assert shared("/shared nfs f:/s rw") == sorted(["/shared", str(home.HOME)])


def test_a_local_folder_is_shared_only_if_the_head_has_the_very_same(shared):
    volume = "/home ext4 /dev/vda rw"
    assert shared(volume, head={"/home": "another machine's"}) == []
    assert shared(volume, head=output.volumes()) == ["/home"]
    assert (shared(volume), shared(volume, config="$usecp *:/home/ /home/\n")) == ([], ["/home"])


@given(st.text("/a :#\n\t", max_size=8))
def test_a_plain_folder_makes_one_line_of_three_words(folder):
    if output.is_plain(folder):
        assert output.usecp_line(folder).split() == output.usecp_line(folder).split(" ")
        assert len(output.usecp_line(folder).split()) == 3

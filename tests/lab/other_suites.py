"""Packages of other Debian suites for the lab's trixie hosts: testing's Slurm, and Debian 11's systemctl.

Each is downloaded once into a cache that all checkouts share. Delete the cache to follow a suite that has moved.
"""

import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .image import digest, ensure_image
from .podman import AS_ROOT, LIMITS, podman

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "muster-lab"
SLURM = (
    "slurmctld slurmd slurmdbd slurmrestd sackd slurm-client slurm-wlm-basic-plugins slurm-wlm-jwt-plugin "
    "slurm-wlm-mysql-plugin libpam-slurm-adopt"
)
# What a site installs itself. The lab's image has none of them, so they come in both releases.
SITE_PACKAGES = "libpmi2-0t64 libslurm-dev"
# PMIx has put hwloc's plugins on every host, and they must match the libhwloc15 that the newer Slurm needs.
COMPANIONS = "libhwloc-plugins libze1"
DOWNLOADED = f"{SLURM} {SITE_PACKAGES} {COMPANIONS}"
NEWER_FOLDER = "/srv/newer-slurm"
NEWER_SOURCE = "/etc/apt/sources.list.d/newer-slurm.list"


def output(*command, cwd="/"):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=600, cwd=cwd).stdout


def source_of_images():
    """The line of sources.list from which mmdebstrap builds the lab's trixie image."""
    with tempfile.TemporaryDirectory() as folder:
        hook = f"--setup-hook=download /etc/apt/sources.list {folder}/sources.list"
        output(*AS_ROOT, "mmdebstrap", "--quiet", "--variant=custom", "--skip=update", hook, "trixie", "/dev/null")
        return Path(folder, "sources.list").read_text(encoding="utf-8").splitlines()[0]


@contextmanager
def apt_with(suite):
    """apt-get with this machine's settings, as on a bare lab host whose sources are trixie and `suite`."""
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        source = source_of_images()
        (state / "sources.list").write_text(f"{source}\n{source.replace(' trixie ', f' {suite} ')}\n")
        bare = ["run", "--rm", "--network=none", "--no-hosts", *LIMITS, ensure_image("trixie")]
        (state / "status").write_text(podman(*bare, "cat", "/var/lib/dpkg/status") + "\n")
        for each in ("empty", "lists/partial", "archives/partial"):
            (state / each).mkdir(parents=True)
        settings = {
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": state / "empty",
            "Dir::Etc::PreferencesParts": state / "empty",
            "Dir::State": state,
            "Dir::State::Status": state / "status",
            "Dir::Cache": state,
            "Acquire::Languages": "none",
            "APT::Sandbox::User": "root",
            "Debug::NoLocking": "true",
        }
        options = [f"--option={key}={value}" for key, value in settings.items()]

        def apt_get(*arguments, cwd="/"):
            return output("apt-get", "-qq", *options, *arguments, cwd=cwd)

        apt_get("update", "--error-on=any")
        yield apt_get


def cached(name, recipe, fill):
    """The folder that `fill` fills once. Scenarios run side by side, and one that is killed leaves no half of it."""
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = CACHE / f"{name}-{digest(recipe)}"
    with (CACHE / f"{name}.lock").open("w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def download_slurm(folder):
    with apt_with("testing") as apt_get:
        wanted = [f"{name}/testing" for name in DOWNLOADED.split()]
        options = ["--download-only", "--no-install-recommends", f"--option=Dir::Cache::Archives={folder}"]
        (folder / "partial").mkdir()
        apt_get("install", *options, "--target-release=trixie", *wanted)
        (folder / "partial").rmdir()
        (folder / "older").mkdir()
        apt_get("download", *(f"{name}/trixie" for name in SITE_PACKAGES.split()), cwd=folder / "older")
    index = [output("apt-ftparchive", "packages", path.name, cwd=folder) for path in sorted(folder.glob("*.deb"))]
    (folder / "Packages").write_text("".join(index))
    (folder / "Release").write_text(output("apt-ftparchive", "release", ".", cwd=folder))


@dataclass(frozen=True)
class NewerSlurm:
    """A flat repository of testing's Slurm. Its folder `older`, which is in no index, has trixie's SITE_PACKAGES."""

    folder: Path

    @property
    def package_version(self):
        """Such as 26.05.5-1."""
        return re.search(r"(?ms)^Package: slurmctld$.*?^Version: (\S+)", (self.folder / "Packages").read_text())[1]

    @property
    def version(self):
        """Such as 26.05.5."""
        return re.match(r"\d+\.\d+\.\d+", self.package_version)[0]

    @property
    def release(self):
        """Such as 26.05."""
        return self.version.rpartition(".")[0]

    def copy_to(self, cluster, hosts=None):
        """Puts the repository on the hosts, and returns the value of `slurm_repository` that names it."""
        for name in hosts or cluster.lab.hosts:
            podman("cp", f"{self.folder}/.", f"{cluster.lab.container(name)}:{NEWER_FOLDER}")
        return {"url": f"file:{NEWER_FOLDER}", "trusted": True}

    def offer(self, cluster, hosts=None):
        """Also makes it a source of apt, as if the distribution had moved on."""
        self.copy_to(cluster, hosts)
        for name in hosts or cluster.lab.hosts:
            cluster.root(name, f"echo 'deb [trusted=yes] file:{NEWER_FOLDER} ./' > {NEWER_SOURCE}; apt-get update -qq")


def newer_slurm():
    return NewerSlurm(cached("slurm", DOWNLOADED, download_slurm))


def download_systemctl(folder):
    with apt_with("bullseye") as apt_get, tempfile.TemporaryDirectory() as scratch:
        apt_get("download", "systemd/bullseye", cwd=scratch)
        (package,) = Path(scratch).glob("*.deb")
        output("dpkg-deb", "--extract", package, scratch)
        shutil.copy(f"{scratch}/bin/systemctl", folder)


def older_systemctl():
    """Debian 11's program, of systemd 247. Like Ubuntu 22.04's 249, it ignores --timestamp in `show`."""
    return cached("systemctl", "bullseye", download_systemctl) / "systemctl"

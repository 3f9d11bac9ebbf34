"""OpenPBS's packages for a lab: the real ones in the folder PBS_PACKAGES, or else the stand-in's."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from stand_ins.openpbs.packages import build

from .podman import podman


def real_packages():
    folder = os.environ.get("PBS_PACKAGES")
    found = (
        [path for kind in ("server", "execution") for path in Path(folder).glob(f"openpbs-{kind}_*.deb")]
        if folder
        else []
    )
    if folder and len(found) != 2:
        raise RuntimeError(
            f"PBS_PACKAGES is {folder}, which must hold one openpbs-server and one openpbs-execution .deb"
        )
    return [*found, *Path(folder).glob("openpbs-client_*.deb")] if folder else []


def dependencies():
    """What the image must carry for the real packages, since the lab has no route out."""
    fields = [subprocess.check_output(["dpkg-deb", "--field", path, "Depends"], text=True) for path in real_packages()]
    return sorted({name for field in fields for name in re.findall(r"(?:^|,)\s*([a-z0-9][a-z0-9+.-]+)", field)})


def make_repository(folder):
    folder.mkdir()
    for path in real_packages():
        shutil.copy(path, folder)
    if not real_packages():
        build(folder)
    (folder / "Packages").write_bytes(subprocess.check_output(["apt-ftparchive", "packages", "."], cwd=folder))


def offer_pbs(cluster, hosts=None):
    """The variables with which the server installs from a repository, and the nodes from a file."""
    folder = cluster.folder / "pbs"
    if not folder.exists():
        make_repository(folder)
    for name in hosts or cluster.lab.hosts:
        podman("cp", str(folder), f"{cluster.lab.container(name)}:/srv/")
        cluster.root(name, "apt-get update -qq")
    (execution,) = folder.glob("openpbs-execution_*.deb")
    return {
        "pbs_repository": {"url": "file:/srv/pbs", "trusted": True},
        "pbs_execution_packages": [f"/srv/pbs/{execution.name}"],
    }

"""A layer that makes a Debian 13 host install as Rocky Linux 9 does: real dnf and rpm, and signed repositories.

`enterprise_repositories.py` says what those hold.
"""

import os
from pathlib import Path

from .image import SLURM, SLURM_CLIENT, digest
from .other_suites import apt_with, cached
from .podman import LIMITS, podman

TOOLS = "dnf dnf-plugins-core rpm createrepo-c gpg gpg-agent apt-utils"
BUILDER = Path(__file__).with_name("enterprise_repositories.py")
PORT = 8000
SETUP = f"""
set -eu
export DEBIAN_FRONTEND=noninteractive
printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
apt-get update -qq
# Slurm's libraries and the other daemons stay Debian's. Slurm itself will come from RPMs.
slurm="{SLURM} {SLURM_CLIENT} sackd"
others=$(apt-get install -s --no-install-recommends $slurm | awk '/^Inst/ && $2 !~ /slurm|sackd/ {{print $2}}')
apt-get install -qq --no-install-recommends /opt/tools/*.deb $others nginx python3-cryptography
systemctl disable munge mariadb nginx
rm -r /usr/sbin/policy-rc.d /etc/munge/munge.key /opt/tools

# Enterprise Linux has none of these plugins by default.
cd /usr/lib/python3/dist-packages/dnf-plugins
rm local.py system_upgrade.py show_leaves.py expired-pgp-keys.py
mkdir -p /etc/rpm /etc/yum.repos.d /etc/my.cnf.d
echo '%__transaction_unshare %{{nil}}' > /etc/rpm/macros.lab
sed -i 's/^best=.*/best=True/; s/^skip_if_unavailable=.*/skip_if_unavailable=False/' /etc/dnf/dnf.conf
echo 9 > /etc/dnf/vars/releasever
echo '!includedir /etc/my.cnf.d/' > /etc/mysql/mariadb.conf.d/99-lab.cnf

python3 /opt/{BUILDER.name} 2> /opt/log || {{ cat /opt/log >&2; exit 1; }}
printf '%s\\n' '[system]' name=system baseurl=file:///srv/repositories/system \\
    gpgkey=file:///srv/repositories/lab.asc > /etc/yum.repos.d/system.repo
rm /etc/os-release /usr/bin/apt-get /usr/bin/apt-mark /usr/bin/dpkg-query
printf '%s\\n' 'NAME="Rocky Linux"' 'ID="rocky"' 'ID_LIKE="rhel centos fedora"' 'VERSION_ID="9.6"' \\
    'PLATFORM_ID="platform:el9"' 'PRETTY_NAME="Rocky Linux 9.6 (Blue Onyx)"' > /etc/os-release
"""


def download_tools(folder):
    (folder / "partial").mkdir()
    with apt_with("trixie-updates") as apt_get:
        into = f"--option=Dir::Cache::Archives={folder}"
        apt_get("install", "--download-only", "--no-install-recommends", into, *TOOLS.split())


def ensure_image(bare):
    recipe = podman("image", "inspect", "--format", "{{.Id}}", bare) + TOOLS
    name = f"localhost/muster-lab:enterprise-{digest(recipe + SETUP + BUILDER.read_text())}"
    if podman("images", "--quiet", name):
        return name
    print(f"Building {name}, once", flush=True)
    container = f"muster-image-enterprise-{os.getpid()}"
    try:
        podman("create", "--name", container, "--network=none", "--no-hosts", *LIMITS, bare, "sh", "-c", SETUP)
        podman("cp", f"{cached('dnf', recipe, download_tools)}/.", f"{container}:/opt/tools")
        podman("cp", str(BUILDER), f"{container}:/opt/")
        podman("start", "--attach", container)
        podman("commit", "--quiet", "--change", 'CMD ["/sbin/init"]', container, name)
    finally:
        podman("rm", "--force", "--ignore", "--time", "0", container)
    return name


def serve_repositories(cluster):
    cluster.root("head", f"systemd-run --unit=repositories python3 -m http.server -d /srv/repositories {PORT}")
    cluster.root("head", f"timeout 30 sh -c 'until ss -Hltn sport = {PORT} | grep -q .; do sleep 0.2; done'")


def repository(cluster, name, key="lab"):
    """A value for slurm_repository. The key "other" has signed nothing."""
    return {
        "url": f"http://head:{PORT}/{name}",
        "signing_key": cluster.root("head", f"cat /srv/repositories/{key}.asc"),
    }


def enable(cluster, name, hosts):
    """As an admin enables EPEL, without Muster."""
    lines = [
        f"[{name}]",
        f"name={name}",
        f"baseurl=http://head:{PORT}/{name}",
        "gpgkey=file:///srv/repositories/lab.asc",
    ]
    for host in hosts:
        cluster.put(host, f"/etc/yum.repos.d/{name}.repo", "\n".join(lines) + "\n")


def slurm_rpms(cluster, host):
    """Each one's version and release, by its name."""
    listed = cluster.root(host, "rpm --query --all --queryformat '%{NAME} %{VERSION}-%{RELEASE}\\n' '*slurm*'")
    return dict(line.split() for line in listed.splitlines())


def releases(cluster, hosts):
    """Such as 1.el9. All that can be installed have one version of Slurm."""
    return {version.partition("-")[2] for host in hosts for version in slurm_rpms(cluster, host).values()}


def locked(cluster, host):
    lines = cluster.root(host, "cat /etc/dnf/plugins/versionlock.list").splitlines()
    return dict(line.removesuffix(".*").split("-0:") for line in lines if line and not line.startswith("#"))

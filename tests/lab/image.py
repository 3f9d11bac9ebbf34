"""The lab's images: a bare Debian that carries its own package repository, and that with packages installed."""

import hashlib
import os
import subprocess
import tempfile
from dataclasses import dataclass

from .podman import AS_ROOT, LIMITS, podman

INSTALLED = "systemd systemd-sysv dbus python3 python3-apt openssh-server sudo iproute2 procps ca-certificates openssl"
SLURM = "munge slurmctld slurmd slurmdbd slurmrestd slurm-client slurm-wlm-jwt-plugin mariadb-server logrotate"
SLURM_CLIENT = "slurm-client slurm-wlm-basic-plugins slurm-wlm-jwt-plugin"
TLS = "nginx python3-cryptography python3-bcrypt"
GRIDENGINE = "gridengine-master gridengine-exec gridengine-client"
COLLECTOR = "prometheus prometheus-node-exporter python3-requests python3-prometheus-client"
MONITOR = "promtool postgresql python3-psycopg prometheus-alertmanager"
NEWEST = "sackd libpam-slurm-adopt dnsmasq-base systemd-resolved tcpdump python3-aiosmtpd libslurm-dev"
APPS = (
    "jupyterlab python3-ipykernel tigervnc-standalone-server tigervnc-tools novnc websockify xauth x11-utils "
    "xfce4-session xfwm4 xfce4-panel xfdesktop4 xfce4-terminal thunar adwaita-icon-theme librsvg2-common "
    "fonts-dejavu-core python3-yaml python3-venv"
)
MACHINES = "chrony firewalld ufw nfs-common nfs-kernel-server"
DIRECTORY = "sssd-ldap libnss-sss libpam-sss ldap-utils"
SOFTWARE = "gcc g++ gfortran make libc6-dev openmpi-bin libopenmpi-dev lmod"
CONTAINERS = "charliecloud-runtime charliecloud-builders"
DEPARTMENT = f"{DIRECTORY} {SOFTWARE} {CONTAINERS} slapd samba-ad-dc samba-ad-provision needrestart"
PORTAL = "python3-aiohttp python3-jinja2 python3-pamela certbot pebble"
AVAILABLE = {
    "bookworm": f"{SLURM} {TLS} {COLLECTOR}",
    "trixie": " ".join([SLURM, TLS, NEWEST, GRIDENGINE, COLLECTOR, MONITOR, APPS, MACHINES, DEPARTMENT, PORTAL]),
}

PREPARE = """
set -eu
root=$1
mkdir -p "$root/srv/packages/partial"
chroot "$root" apt-get install -qq --download-only --no-install-recommends \
    -o Dir::Cache::archives=/srv/packages {available}
cd "$root/srv/packages"
rm -r partial lock
apt-ftparchive packages . > Packages
apt-ftparchive release . > Release
rm -f "$root"/etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/packages ./' > "$root/etc/apt/sources.list"
printf 'force-unsafe-io\\npath-exclude=/usr/share/locale/*\\n' > "$root/etc/dpkg/dpkg.cfg.d/lab"
chroot "$root" useradd --create-home --shell /bin/bash --uid 1000 admin
chroot "$root" useradd --create-home --shell /bin/bash --uid 1001 researcher
echo 'admin ALL=(ALL) NOPASSWD: ALL' > "$root/etc/sudoers.d/admin"
echo 'AuthorizedKeysFile /etc/ssh/lab_key.pub .ssh/authorized_keys' > "$root/etc/ssh/sshd_config.d/lab.conf"
printf '127.0.0.1 localhost\\n::1 localhost\\n' > "$root/etc/hosts"
chroot "$root" systemctl mask getty.target console-getty.service apt-daily.timer apt-daily-upgrade.timer
"""
# They look for disks, consoles and a TPM, and each runs whenever systemd reads its units.
IDLE_GENERATORS = "debug getty gpt-auto hibernate-resume rc-local run ssh system-update tpm2"
FOR_CONTAINERS = f"""mkdir -p "$root/etc/systemd/system-generators"
for each in {IDLE_GENERATORS}; do ln -s /dev/null "$root/etc/systemd/system-generators/systemd-$each-generator"; done
sed -i /pam_motd/d "$root/etc/pam.d/sshd"
"""


@dataclass(frozen=True)
class Layer:
    """What is installed on top of the image `below`, or of the bare one."""

    below: str
    packages: str
    daemons: str = ""


# For the scenarios in which installing these is not the point. A host names one with `preinstalled`.
PREINSTALLED = {
    "login": Layer("", f"munge logrotate python3-cryptography {SLURM_CLIENT}", "munge"),
    "node": Layer("login", "slurmd", "slurmd"),
    "head": Layer(
        "login",
        "slurmctld slurmdbd slurm-wlm-mysql-plugin slurmrestd mariadb-server nginx",
        "slurmctld slurmdbd slurmrestd mariadb nginx",
    ),
    "head-node": Layer("head", "slurmd", "slurmd"),
    # xfce4-terminal is left for the run to install.
    "apps": Layer(
        "node",
        "jupyterlab python3-ipykernel tigervnc-tools tigervnc-standalone-server novnc websockify xfce4-session xfwm4 "
        "xfce4-panel xfdesktop4 thunar adwaita-icon-theme librsvg2-common fonts-dejavu-core x11-utils tcpdump",
    ),
    # Charliecloud is left for the run to install.
    "node-software": Layer("node", f"{DIRECTORY} {SOFTWARE}", "sssd"),
    "node-firewalld": Layer("node", "firewalld", "firewalld"),
    "head-firewalld": Layer("head", "firewalld", "firewalld"),
    "mariadb": Layer("", "mariadb-server", "mariadb"),
    "postgresql": Layer("", "postgresql", "postgresql"),
    "prometheus": Layer("", "prometheus python3-requests python3-prometheus-client python3-cryptography", "prometheus"),
}
# As playbooks/image.yml leaves a host: no daemon starts at boot, and there is no key.
PREINSTALL = """
set -eu
printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends {packages}
for daemon in {daemons}; do systemctl disable $daemon; done
rm -f /usr/sbin/policy-rc.d /etc/munge/munge.key
"""


def digest(recipe):
    return hashlib.sha256(recipe.encode()).hexdigest()[:12]


def ensure_image(suite, more=()):
    """The image's name holds a digest of its recipe, so every checkout shares it until the recipe changes."""
    prepare = PREPARE.format(available=" ".join([AVAILABLE[suite], *more]))
    name = f"localhost/muster-lab:{suite}-{digest(INSTALLED + prepare + FOR_CONTAINERS)}"
    if podman("images", "--quiet", name):
        return name
    print(f"Building {name} from Debian's packages, once", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        archive = f"{folder}/root.tar"
        build_root(suite, " ".join([AVAILABLE[suite], *more]), archive, setup=FOR_CONTAINERS)
        podman("import", "--change", 'CMD ["/sbin/init"]', archive, name)
    return name


def ensure_layered_image(bare, kind):
    """The name holds a digest of the recipe and of the id of the image below, so a change to either makes a new one."""
    layer = PREINSTALLED[kind]
    below = ensure_layered_image(bare, layer.below) if layer.below else bare
    script = PREINSTALL.format(packages=layer.packages, daemons=layer.daemons)
    name = f"localhost/muster-lab:{kind}-{digest(podman('image', 'inspect', '--format', '{{.Id}}', below) + script)}"
    if podman("images", "--quiet", name):
        return name
    print(f"Building {name}, once", flush=True)
    container = f"muster-image-{kind}-{os.getpid()}"
    try:
        podman("run", "--name", container, "--network=none", "--no-hosts", *LIMITS, below, "sh", "-c", script)
        podman("commit", "--quiet", "--change", 'CMD ["/sbin/init"]', container, name)
    finally:
        podman("rm", "--force", "--ignore", "--time", "0", container)
    return name


def build_root(suite, available, target, installed="", setup=""):
    """`target` is a tar file or a folder."""
    hook = "; ".join(filter(None, (PREPARE.format(available=available) + setup).splitlines()))
    options = ["--quiet", "--variant=apt", f"--include={INSTALLED} {installed}".strip(), f"--customize-hook={hook}"]
    subprocess.run([*AS_ROOT, "mmdebstrap", *options, suite, target], check=True, timeout=1800, cwd="/")

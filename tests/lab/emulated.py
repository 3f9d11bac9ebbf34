"""A lab of emulated machines, with real kernels. They reach only each other, and SSH reaches them over loopback."""

import hashlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from .hosts import Lab
from .image import build_root
from .podman import AS_ROOT

INSTALLED = "udev kmod linux-image-cloud-amd64 firewalld"
AVAILABLE = (
    "munge slurmctld slurmd slurm-client slurm-wlm-jwt-plugin logrotate libpam-slurm-adopt chrony nfs-kernel-server "
    "libpam-systemd quota e2fsprogs"
)
QUOTAS = "tune2fs -O project -Q usrquota,prjquota new"
BOOT_SECONDS = 900
# The first card is SSH's. The second is the cluster's, and gets its address when the machine is made.
SETUP = r"""
printf '[Match]\nName=eth0\n[Network]\nAddress=10.0.2.15/24\n' > "$root/etc/systemd/network/ssh.network"
rm -f "$root/etc/hostname" "$root/etc/resolv.conf"; : > "$root/etc/machine-id"
sed -i s/^update_initramfs=.*/update_initramfs=no/ "$root/etc/initramfs-tools/update-initramfs.conf"
chroot "$root" userdel --remove researcher
chroot "$root" systemctl enable systemd-networkd; chroot "$root" systemctl mask systemd-networkd-wait-online
echo quota_v2 >> "$root/etc/initramfs-tools/modules"
chroot "$root" sh -c 'mkinitramfs -o /boot/initrd.img-* $(ls /lib/modules)'
"""


def free_port(kind):
    with socket.socket(type=kind) as held:
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


def ensure_disk():
    """A folder with the kernel, its initrd and a disk, shared by every checkout."""
    recipe = hashlib.sha256((INSTALLED + AVAILABLE + SETUP + QUOTAS).encode()).hexdigest()[:12]
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "muster", f"vm-{recipe}")
    if not (folder / "disk.img").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as parent:
            root = f"{parent}/root"
            build_root("trixie", AVAILABLE, root, INSTALLED, SETUP)
            pack = f"cp {root}/boot/vmlinuz-* vmlinuz; cp {root}/boot/initrd.img-* initrd"
            pack += f"; mke2fs -qF -t ext4 -d {root} new 4G; {QUOTAS}"
            subprocess.run(
                [*AS_ROOT, "sh", "-ec", f"{pack}; chmod a+r *; mv new disk.img; rm -r {root}"], cwd=folder, check=True
            )
    return folder


class EmulatedLab(Lab):
    """Two machines, joined by one wire."""

    confines = True

    def add(self, suite, wanted, more_packages=()):
        self._make_key()
        disk, wire = ensure_disk(), [free_port(socket.SOCK_DGRAM) for _end in wanted]
        hosts = {
            name: {
                **host,
                "address": f"192.168.77.{at + 1}",
                "ssh_port": free_port(socket.SOCK_STREAM),
                "wire": [wire[at], wire[1 - at]],
            }
            for at, (name, host) in enumerate(wanted.items())
        }
        for name in hosts:
            subprocess.run(["cp", "--sparse=always", disk / "disk.img", f"{name}.img"], cwd=self.folder, check=True)
            (self.folder / "wire").write_text(f"[Match]\nName=eth1\n[Network]\nAddress={hosts[name]['address']}/24\n")
            copies = "cd /etc/ssh\nwrite key.pub lab_key.pub\ncd /etc/systemd/network\nwrite wire wire.network\n"
            subprocess.run(["debugfs", "-wf-", f"{name}.img"], input=copies, text=True, cwd=self.folder, check=True)
        self._describe(hosts)
        self.boot(*hosts)

    def boot(self, *hosts):
        disk = ensure_disk()
        for name in hosts:
            host = self.hosts[name]
            line = f"root=/dev/vda rw net.ifnames=0 console=ttyS0 mitigations=off systemd.hostname={name}"
            line += " rootflags=usrquota,prjquota"
            command = [
                *("qemu-system-x86_64", "-accel", "tcg", "-smp", "2", "-m", "1536", "-display", "none", "-daemonize"),
                *("-kernel", disk / "vmlinuz", "-initrd", disk / "initrd", "-append", line, "-pidfile", f"{name}.pid"),
                *("-drive", f"file={name}.img,format=raw,if=virtio,cache=unsafe", "-serial", f"file:{name}.log"),
                *("-netdev", f"user,id=ssh,restrict=on,hostfwd=tcp:127.0.0.1:{host['ssh_port']}-:22"),
                *("-netdev", "socket,id=wire,localaddr=127.0.0.1:{},udp=127.0.0.1:{}".format(*host["wire"])),
                *("-device", "virtio-rng-pci", "-device", "virtio-net-pci,netdev=ssh"),
                *("-device", f"virtio-net-pci,netdev=wire,mac=52:54:00:77:00:0{host['address'][-1]}"),
            ]
            subprocess.run(command, cwd=self.folder, check=True)
        self._await_ssh(hosts, BOOT_SECONDS)

    def halt(self, *hosts):
        for name in hosts:
            self.ssh(name, "sudo systemctl poweroff")
            deadline = time.monotonic() + BOOT_SECONDS
            while (self.folder / f"{name}.pid").exists():
                if time.monotonic() > deadline:
                    raise RuntimeError(f"{name} has not shut down within {BOOT_SECONDS} s")
                time.sleep(1)

    def destroy(self):
        for path in self.folder.glob("*.pid"):
            with suppress(OSError):
                if b"qemu-system" in Path("/proc", path.read_text().strip(), "cmdline").read_bytes():
                    os.kill(int(path.read_text()), signal.SIGKILL)
        shutil.rmtree(self.folder, ignore_errors=True)


def lab_named(name):
    return (EmulatedLab if name == "vm" else Lab)(name)

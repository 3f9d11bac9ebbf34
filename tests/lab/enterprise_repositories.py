"""Runs in the image of `enterprise.py`. Packs Debian's Slurm under each vendor's names, into signed repositories.

The programs are real. The names, dependencies and configuration files are modelled on the vendors' packages.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

OUT = Path("/srv/repositories")
NEWER = "25.05.1"
# Debian's packages, by the part of Slurm that they hold.
PARTS = {
    "base": "slurm-client slurm-wlm-basic-plugins slurm-wlm-jwt-plugin slurm-wlm-mysql-plugin",
    "libs": "libslurm42t64",
    **{daemon: daemon for daemon in ("slurmctld", "slurmd", "slurmdbd", "slurmrestd", "sackd")},
    "devel": "",
}
DAEMONS = ("slurmctld", "slurmd", "slurmdbd", "slurmrestd")
EPEL = {"slurm": "base", "slurm-libs": "libs", "slurm-devel": "devel", **{f"slurm-{each}": each for each in DAEMONS}}
SCHEDMD = {"slurm": "base libs", **{f"slurm-{each}": each for each in (*DAEMONS, "sackd", "devel")}}
OPENHPC = {
    "slurm-ohpc": "base libs",
    "slurm-ohpc-slurmrestd": "slurmrestd",
    **{f"slurm-{each}-ohpc": each for each in ("slurmctld", "slurmd", "slurmdbd", "sackd", "devel")},
}
# Name, parts, and what it conflicts with.
SCHEDMD_DEBS = [
    ("slurm-smd", "base libs", "slurm-wlm-basic-plugins, slurm-wlm-jwt-plugin, libslurm42t64"),
    ("slurm-smd-client", "", "slurm-client"),
    ("slurm-smd-slurmd", "slurmd", "slurmd"),
    ("slurm-smd-dev", "", "libslurm-dev"),
]
EPEL_FILES = {
    "etc/slurm/slurm.conf": "ClusterName=cluster\nSlurmctldHost=localhost\nNodeName=localhost\n# Release {release}\n",
    "etc/slurm/cgroup.conf": "CgroupAutomount=yes\n# Release {release}\n",
    "etc/logrotate.d/slurm": "/var/log/slurm/*.log {{\n    missingok\n}}\n# Release {release}\n",
}
# Debian's programs do their work.
EMPTY = "munge logrotate mariadb-server nginx python3-cryptography python3-dnf-plugin-versionlock"


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def deb_of(name):
    return next(Path("/srv/packages").glob(f"{name}_*.deb"))


def fill(root, parts):
    root.mkdir(parents=True, exist_ok=True)
    for name in " ".join(PARTS[part] for part in parts.split()).split():
        run("dpkg-deb", "--extract", deb_of(name), root)
    # Debian's scripts make these links.
    for program in list(root.glob("usr/sbin/*-wlm")):
        program.with_name(program.name.removesuffix("-wlm")).symlink_to(program.name)
    for unwanted in ("etc", "usr/share"):
        shutil.rmtree(root / unwanted, ignore_errors=True)


def build_rpms(repository, version, release, packages, files=None):
    """`packages` maps each name to its parts and its header lines. The first is the name of the source."""
    with tempfile.TemporaryDirectory() as work:
        spec = [f"Name: {next(iter(packages))}", f"Version: {version}", f"Release: {release}", "License: GPL"]
        sections, copies = [], []
        for at, (name, (parts, header)) in enumerate(packages.items()):
            root, named = Path(work, name), f" -n {name}" if at else ""
            fill(root, parts)
            for path, text in (files or {}).items() if at == 0 else ():
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_text(text.format(release=release))
            owned = [f"/{path.relative_to(root)}" for path in root.rglob("*") if path.is_symlink() or path.is_file()]
            spec += [*([f"%package{named}"] if at else []), f"Summary: {name}", "AutoReqProv: no", *header]
            spec += [f"%description{named}", name]
            sections += [f"%files{named}", *(f"%config(noreplace) {x}" if x[:5] == "/etc/" else x for x in owned)]
            if parts in (*DAEMONS, "sackd"):
                # What %systemd_preun and %systemd_postun_with_restart do.
                sections += [f"%preun{named}", f'[ "$1" != 0 ] || systemctl --no-reload disable --now {parts} || :']
                sections += [f"%postun{named}", f'[ "$1" = 0 ] || systemctl try-restart {parts} || :']
            copies.append(f"cp -a {root}/. %{{buildroot}}/")
        Path(work, "spec").write_text("\n".join([*spec, "%install", "mkdir -p %{buildroot}", *copies, *sections, ""]))
        macros = [f"_topdir {work}/top", f"_rpmdir {OUT / repository}", "_binary_payload w1.zstdio"]
        macros += ["__os_install_post %{nil}", "debug_package %{nil}", "_build_id_links none"]
        run("rpmbuild", "--quiet", "-bb", *(f"--define={macro}" for macro in macros), f"{work}/spec")


def build_slurm(repository, version, release, names, files=None):
    base, same = next(iter(names)), f"{version}-{release}"
    needs = {name: [f"Requires: {base} = {same}"] for name in names} | {base: ["Requires: munge"]}
    if "slurm-libs" in names:
        needs |= {"slurm-libs": [], base: ["Requires: munge", f"Requires: slurm-libs = {same}"]}
    packages = {name: ("" if version == NEWER else parts, needs[name]) for name, parts in names.items()}
    build_rpms(repository, version, release, packages, files)


def build_deb(repository, name, version, parts="", **fields):
    with tempfile.TemporaryDirectory() as work:
        root = Path(work, "root")
        fill(root, parts)
        (root / "DEBIAN").mkdir()
        fields = {"Package": name, "Version": version, "Architecture": "all", "Maintainer": "lab", **fields}
        (root / "DEBIAN/control").write_text("".join(f"{k}: {v}\n" for k, v in fields.items()) + "Description: lab\n")
        (OUT / repository).mkdir(exist_ok=True)
        run("dpkg-deb", "--build", "-Zzstd", "-z1", root, OUT / repository)


def build_debs(version):
    for name, parts, conflicts in SCHEDMD_DEBS:
        needs = "munge" if name == "slurm-smd" else f"slurm-smd (= {version}-1)"
        build_deb("apt", name, f"{version}-1", parts, Source="slurm-smd", Depends=needs, Conflicts=conflicts)
    for name in ("slurm-wlm-basic-plugins", "slurm-client", "slurm-wlm-jwt-plugin", "slurmd", "libslurm42t64"):
        build_deb("apt", name, f"{NEWER}-1", Source="slurm-wlm")
    folder = OUT / "apt"
    (folder / "Packages").write_text(run("apt-ftparchive", "packages", ".", cwd=folder))
    release = run("apt-ftparchive", "release", ".", cwd=folder)
    run("gpg", "--batch", "--local-user=lab", "--clearsign", "--output", folder / "InRelease", input=release)


def main():
    version = run("dpkg-deb", "--field", deb_of("slurmd"), "Version").partition("-")[0]
    OUT.mkdir()
    for who in ("lab", "other"):
        run("gpg", "--batch", "--quiet", "--passphrase=", "--quick-generate-key", who, "rsa2048", "sign", "never")
        (OUT / f"{who}.asc").write_text(run("gpg", "--armor", "--export", who))
    build_rpms("system", "1", "1.el9", {name: ("", ["Provides: /bin/sh"]) for name in EMPTY.split()})
    build_rpms("obsoleting", "1", "1.el9", {"site-rotator": ("", [])})
    build_rpms("obsoleting", "2", "1.el9", {"logrotate": ("", ["Obsoletes: site-rotator"])})
    for vendor, names, files in (("epel", EPEL, EPEL_FILES), ("openhpc", OPENHPC, None)):
        build_slurm(vendor, version, "1.el9", names, files)
        build_slurm(f"{vendor}-updates", version, "2.el9", names, files)
        build_slurm(f"{vendor}-updates", NEWER, "1.el9", names, files)
    # Lower than EPEL's, as SchedMD's "1" is beside a rebuilt package of the same version.
    build_slurm("schedmd", version, "0.el9", SCHEDMD)
    for folder in filter(Path.is_dir, OUT.iterdir()):
        run("rpmsign", "--addsign", "--define=_gpg_name lab", "--define=__gpg /usr/bin/gpg", *folder.rglob("*.rpm"))
        run("createrepo_c", "--quiet", folder)
    build_debs(version)
    run("gpgconf", "--kill", "all")
    shutil.rmtree(Path.home() / ".gnupg")


if __name__ == "__main__":
    main()

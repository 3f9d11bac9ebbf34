"""Rootful podman: systemd does not start in every user namespace, and SSH needs the bridge."""

import os
import subprocess
from pathlib import Path

AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
# crun refuses a host with hybrid cgroups.
RUNTIME = [] if Path("/sys/fs/cgroup/cgroup.controllers").exists() else ["--runtime", "runc"]
# podman's default limits need CAP_SYS_RESOURCE.
LIMITS = ["--ulimit", "nofile=20000:20000", "--ulimit", "nproc=32768:32768"]


def podman(*arguments, timeout=600):
    command = [*AS_ROOT, "podman", *RUNTIME, *arguments]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout, cwd="/", check=False
    )
    if done.returncode:
        raise RuntimeError(f"podman {' '.join(arguments)} failed: {done.stderr.strip()}")
    return done.stdout.strip()

"""The collector's secrets on its own host, its rights on the controller, and the proof that it works."""

from __future__ import annotations

import re
import shlex
import urllib.request
from pathlib import Path
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.files import give_to, is_private_to, make_folder, read_text, write_atomically
from ..._core.runner import Runner
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.installation import Installation
from ..._host.network import endpoint, local_address
from ..._host.paths import ids_of
from ..._host.systemd import Systemd
from ..slurm.head import Head
from .config import DATABASE_URL, FOLDER, KNOWN_HOSTS, SSH_KEY, USER, Config

_AUTHORIZED_KEYS = FOLDER / ".ssh/authorized_keys"
_HIDES_FROM_USERS = {"jobs", "nodes", "partitions"}
_SECONDS_FOR_A_POLL = 300


def keep_secrets(runner: Runner, database_url: str, needs_key: bool, dry_run: bool) -> dict[str, Any]:
    """The SSH key is made here, and only its public half leaves."""
    if dry_run and not ids_of(USER):
        return {"changed": True, "public_key": ""}
    changed = _keep(DATABASE_URL, database_url, dry_run, secret=True)
    if needs_key and not (SSH_KEY.exists() and is_private_to(SSH_KEY, USER)):
        changed = True
        if not dry_run:
            # A key that others could read is replaced.
            SSH_KEY.unlink(missing_ok=True)
            runner.output(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-C", USER, "-f", str(SSH_KEY)], changing=True)
            give_to(SSH_KEY, USER)
    usable = needs_key and SSH_KEY.exists() and is_private_to(SSH_KEY, USER)
    return {"changed": changed, "public_key": runner.output(["ssh-keygen", "-y", "-f", str(SSH_KEY)]) if usable else ""}


def grant(installation: Installation, public_key: str, lifespan: int, dry_run: bool) -> dict[str, Any]:
    """On the primary controller. With no `public_key`, no login is left."""
    if not ids_of(USER):
        if dry_run:
            return {"changed": True, "host_keys": []}
        raise MusterError(f"The controller has no user {USER} yet. Run site.yml with the controller in the run.")
    if public_key and not re.fullmatch(r"[\w-]+ [A-Za-z0-9+/=]+( [\w-]+)?\n?", public_key):
        raise MusterError(f"{SSH_KEY} on the telemetry host is no SSH key. Delete it, and run again.")
    words = ["env", f"SLURM_CONF={installation.conf_dir}/slurm.conf", installation.program("scontrol"), "token"]
    line = public_key and f'restrict,command="{shlex.join(words)} lifespan={lifespan}" {public_key.strip()}\n'
    changed = _keep(_AUTHORIZED_KEYS, line, dry_run)
    with Head(installation, Clock()).locked():
        changed |= _see_all_jobs(Slurm(installation), dry_run)
    keys = [" ".join(path.read_text().split()[:2]) for path in sorted(Path("/etc/ssh").glob("ssh_host_*_key.pub"))]
    return {"changed": changed, "host_keys": keys if public_key else []}


def _see_all_jobs(slurm: Slurm, dry_run: bool) -> bool:
    """An operator can also cancel jobs, so the user becomes one only where it must."""
    config = slurm.config()
    if not _HIDES_FROM_USERS & set(config.get("PrivateData", "").split(",")):
        return False
    if not config.get("AccountingStorageType", "").endswith("slurmdbd"):
        raise MusterError(
            f"PrivateData={config['PrivateData']} hides the cluster from all but operators, and only slurmdbd "
            "can name one. Add a host to slurm_database, or drop PrivateData."
        )
    (level,) = slurm.accounting_rows("user", ["AdminLevel"], f"name={USER}") or [[""]]
    if level[0] in ("Operator", "Administrator"):
        return False
    if not dry_run:
        adding = [f"add account {USER} MaxSubmitJobs=0", f"add user {USER} Account={USER}"]
        said = slurm.change_accounting([*adding, f"modify user where name={USER} set AdminLevel=Operator"])
        if slurm.accounting_rows("user", ["AdminLevel"], f"name={USER}") != [["Operator"]]:
            raise MusterError(f"sacctmgr did not make {USER} an operator: {said}")
    return True


def verify(
    runner: Runner, clock: Clock, configs: list[Config], host_keys: list[str], refresh: bool, dry_run: bool
) -> dict[str, Any]:
    """With `refresh`, or after a fault, a restart brings the next poll forward."""
    changed = _keep(KNOWN_HOSTS, "".join(f"controller {key}\n" for key in host_keys), dry_run)
    systemd = Systemd(runner, clock)
    for config in [] if dry_run else configs:
        if not (changed or refresh or _failing_parts(config, clock)):
            continue
        systemd.stop(config.service)
        complaints = systemd.complaints_from_now(config.service)
        systemd.start(config.service)
        if failing := _failing_parts(config, clock):
            raise MusterError(f"{config.service} runs, and fails at: {', '.join(failing)}. It said: {complaints()}")
    return {"changed": changed}


def _failing_parts(config: Config, clock: Clock) -> list[str]:
    url = f"http://{endpoint(local_address(config.address), config.port)}/metrics"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _poll in clock.polls(_SECONDS_FOR_A_POLL, longest_pause=1):
        try:
            with direct.open(url, timeout=30) as reply:
                page = reply.read().decode()
        except OSError:
            continue
        if not re.search(r"^muster_collector_polls_total 0", page, re.MULTILINE):
            return re.findall(r'^muster_collector_up\{part="(\w+)"\} 0', page, re.MULTILINE)
    return [f"its first poll, after {_SECONDS_FOR_A_POLL} s"]


def _keep(path: Path, text: str, dry_run: bool, secret: bool = False) -> bool:
    """With no text, the file goes."""
    if read_text(path) == (text or None) and not (text and secret and not is_private_to(path, USER)):
        return False
    if not dry_run and text:
        make_folder(path.parent, 0o755)
        write_atomically(path, text.encode(), *((0o600, USER) if secret else (0o644, None)))
    elif not dry_run:
        path.unlink()
    return True

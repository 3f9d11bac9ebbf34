"""The collector's secrets on its own host, its rights on the controller, and the proof that it works."""

from __future__ import annotations

import json
import re
import shlex
from contextlib import closing, suppress
from dataclasses import field
from pathlib import Path

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.files import give_to, is_private_to, make_folder, read_text, write_atomically
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from ..._engine.machine import Machine
from ..._host.network import local_address
from ..._host.paths import ids_of
from ..slurm.head import Head
from .config import DATABASE_URL, FOLDER, HEALTH_PATH, KNOWN_HOSTS, SSH_KEY, USER, Config

_AUTHORIZED_KEYS = FOLDER / ".ssh/authorized_keys"
_HIDES_FROM_USERS = {"jobs", "nodes", "partitions"}
_SECONDS_FOR_A_POLL = 300


@dataclass(frozen=True)
class KeptSecrets:
    changed: bool
    public_key: str = ""


@dataclass(frozen=True)
class Granted:
    changed: bool
    host_keys: list[str] = field(default_factory=list)


def keep_secrets(machine: Machine, needs_key: bool) -> KeptSecrets:
    """The database's URL is among the call's secrets. The SSH key is made here, and only its public half leaves."""
    runner, dry_run = machine.runner, machine.dry_run
    if dry_run and not ids_of(USER):
        return KeptSecrets(True)
    changed = _keep(DATABASE_URL, machine.secrets["database_url"], dry_run, secret=True)
    if needs_key and not (SSH_KEY.exists() and is_private_to(SSH_KEY, USER)):
        changed = True
        if not dry_run:
            # A key that others could read is replaced.
            SSH_KEY.unlink(missing_ok=True)
            runner.output(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-C", USER, "-f", str(SSH_KEY)], changing=True)
            give_to(SSH_KEY, USER)
    usable = needs_key and SSH_KEY.exists() and is_private_to(SSH_KEY, USER)
    return KeptSecrets(changed, runner.output(["ssh-keygen", "-y", "-f", str(SSH_KEY)]) if usable else "")


def grant(head: Head, public_key: str, lifespan: int, dry_run: bool) -> Granted:
    """Lets that key fetch tokens from the primary controller. With no `public_key`, no login is left."""
    if not ids_of(USER):
        if dry_run:
            return Granted(True)
        raise MusterError(f"The controller has no user {USER} yet. Run site.yml with the controller in the run.")
    if public_key and not re.fullmatch(r"[\w-]+ [A-Za-z0-9+/=]+( [\w-]+)?\n?", public_key):
        raise MusterError(f"{SSH_KEY} on the telemetry host is no SSH key. Delete it, and run again.")
    installation = head.installation
    words = ["env", f"SLURM_CONF={installation.conf_dir}/slurm.conf", installation.program("scontrol"), "token"]
    line = public_key and f'restrict,command="{shlex.join(words)} lifespan={lifespan}" {public_key.strip()}\n'
    changed = _keep(_AUTHORIZED_KEYS, line, dry_run)
    with head.locked():
        changed |= _see_all_jobs(head.slurm, dry_run)
    keys = [" ".join(path.read_text().split()[:2]) for path in sorted(Path("/etc/ssh").glob("ssh_host_*_key.pub"))]
    return Granted(changed, keys if public_key else [])


def _see_all_jobs(slurm: Slurm, dry_run: bool) -> bool:
    """An operator can also cancel jobs, so the user becomes one only where it must."""
    config = slurm.config()
    has_database = config.get("AccountingStorageType", "").endswith("slurmdbd")
    hides = _HIDES_FROM_USERS & set(config.get("PrivateData", "").split(","))
    if not (hides or (has_database and not slurm.database_fault() and "jobs" in slurm.database_private_data())):
        return False
    if not has_database:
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


def verify(machine: Machine, configs: list[Config], host_keys: list[str], refresh: bool) -> bool:
    """Sees a poll succeed, and says whether the controller's host keys had to be written.

    With `refresh`, or after a fault, a restart brings the next poll forward.
    """
    systemd, clock, dry_run = machine.systemd, machine.clock, machine.dry_run
    changed = _keep(KNOWN_HOSTS, "".join(f"controller {key}\n" for key in host_keys), dry_run)
    for config in [] if dry_run else configs:
        if not (changed or refresh or _failing_parts(config, clock)):
            continue
        systemd.stop(config.service)
        complaints = systemd.complaints_from_now(config.service)
        systemd.start(config.service)
        if failing := _failing_parts(config, clock):
            raise MusterError(f"{config.service} runs, and fails at: {', '.join(failing)}. It said: {complaints()}")
    return changed


def _failing_parts(config: Config, clock: Clock) -> list[str]:
    # Late, since the control node imports this file too, and TLS is slow to import.
    from http.client import HTTPException

    from ..._host import tls

    for _poll in clock.polls(_SECONDS_FOR_A_POLL, longest_pause=1):
        address = local_address(config.address)
        with suppress(OSError, HTTPException), closing(tls.connect(address, config.port, "localhost", 30)) as channel:
            channel.request("GET", HEALTH_PATH)
            if (failing := json.load(channel.getresponse())) is not None:
                return list(failing)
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

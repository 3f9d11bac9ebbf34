"""slurmdbd: its database, its password and its configuration, changed together."""

from __future__ import annotations

import re
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._core.errors import MusterError
from ..._core.files import is_private_to, make_log_file, read_text, write_atomically
from ..._core.records import dataclass
from ..._core.reporting import file_diff
from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.installation import Installation
from ..._engine.mass_removal import Removal
from ..._host.mariadb import Login, MariaDB, has_snapshot_isolation, password_hash
from ..._host.names import check_path, is_loopback
from ..._host.network import connection_fault, short_hostname
from .defaults import JWT_KEY_FILE
from .head import Head
from .ordering import unless_only_sorted
from .render import HEADER
from .settings import Settings
from .spec import SlurmCluster

DEFAULT_NAME = "slurm_acct_db"
PASSWORD_FILE = "slurmdbd.password"
_DEFAULTS = Settings.of(
    AuthType="auth/munge",
    DbdPort=6819,
    LogFile="/var/log/slurm/slurmdbd.log",
    PidFile="/run/slurmdbd/slurmdbd.pid",
    StorageType="accounting_storage/mysql",
    StorageHost="localhost",
    StorageUser="slurm",
    StorageLoc=DEFAULT_NAME,
)
_WHICH_DATABASE = {"StorageLoc": DEFAULT_NAME, "StorageHost": "localhost", "StoragePort": "3306"}
_ADDED_BY_US = ("dbdhost", "slurmuser", "storagepass", "authalttypes", "authaltparameters", "parameters", "privatedata")
_CAN_HIDE = ("accounts", "events", "jobs", "reservations", "usage", "users")


def database_settings(given: Any, where: str = "slurm_dbd_conf") -> Settings:
    settings = Settings.from_yaml(given, where).over(_DEFAULTS)
    if "StoragePass" in settings:
        raise MusterError(f"{where} has StoragePass, which would show in logs. Give slurm_database_password instead.")
    if not settings.get("DbdPort", "6819").isdecimal():
        raise MusterError(f"{where}: DbdPort is {settings.get('DbdPort')!r}. Give a port number.")
    if settings.get("LogFile"):
        check_path(settings.get("LogFile"), f"{where}: LogFile")
    return settings


def hidden_by(private_data: str) -> list[str]:
    """The words of slurm.conf's PrivateData that slurmdbd knows. It reads only its own, and would show all to sacct."""
    words = private_data.lower().split(",")
    return [each for each in _CAN_HIDE if "all" in words or each in words or each.removesuffix("s") in words]


def uses_site_server(given: Mapping[str, Any]) -> bool:
    return bool(Settings.from_yaml(given, "slurm_dbd_conf").get("StorageHost"))


def check_password(password: str, where: str) -> None:
    if not password or '"' in password or not password.isprintable():
        raise MusterError(f"{where} is empty, or holds a double quote or a line break. Choose another.")


def settings_in_use(conf_dir: Path) -> SlurmConf | None:
    """The settings of slurmdbd.conf, or None until slurmdbd has come up on a file of ours."""
    text = read_text(conf_dir / "slurmdbd.conf") or ""
    if not (text.startswith(HEADER) and (conf_dir / PASSWORD_FILE).exists()):
        return None
    pairs = re.findall(r"(?m)^(\w+)=(.*)$", _masked(text))
    return SlurmConf({key.lower(): [value.strip('"')] for key, value in pairs})


def check_same_database(conf_dir: Path, given: Mapping[str, Any]) -> None:
    in_use, wanted = settings_in_use(conf_dir), database_settings(given)
    for key, default in _WHICH_DATABASE.items():
        old, new = (each.get(key, default) for each in (in_use or wanted, wanted))
        if old != new and not (key == "StorageHost" and _is_this_host(old) and _is_this_host(new)):
            raise MusterError(
                f"Refused: {key} would change from {old} to {new}. The accounts and the jobs' history would stay "
                f"behind, and slurmctld would not start on another database's cluster id. Keep {old}. If you have "
                f"copied the whole database there, set {key} in {conf_dir}/slurmdbd.conf too, and run again."
            )


def _is_this_host(name: str) -> bool:
    return is_loopback(name) or name.partition(".")[0].lower() == short_hostname().lower()


def removed_settings(conf_dir: Path, given: Mapping[str, Any]) -> Removal:
    in_use = settings_in_use(conf_dir) or SlurmConf()
    had = [key for key in in_use.settings if key not in _ADDED_BY_US and in_use.get(key) != _DEFAULTS.get(key)]
    has = map(str.lower, Settings.from_yaml(given, "slurm_dbd_conf").as_dict())
    return Removal.between("settings", [f"{key} of slurmdbd" for key in had], [f"{key} of slurmdbd" for key in has])


@dataclass(frozen=True)
class Database:
    head: Head
    slurm_user: str
    timeout: float
    # Whether a declared user has a capital letter, which slurmdbd would otherwise lower.
    keeps_case: bool = False
    private_data: Sequence[str] = ()

    @classmethod
    def of(cls, head: Head, cluster: SlurmCluster, timeout: float) -> Database:
        return cls(head, cluster.shared.slurm_user, timeout, cluster.keeps_case, cluster.private_data)

    @property
    def installation(self) -> Installation:
        return self.head.installation

    @property
    def conf_dir(self) -> Path:
        return self.installation.conf_dir

    def converge(self, given: Mapping[str, Any], password: str | None, dry_run: bool) -> dict[str, Any]:
        with self.head.locked():
            check_same_database(self.installation.conf_dir, given)
            faults = self.server_faults(given, password)
            if faults and not self.head.systemd.unit("slurmdbd").active and not settings_in_use(self.conf_dir):
                raise MusterError(f"Refused: {faults[0]}")
            return {**self._converge(given, password, dry_run), "warnings": faults}

    def server_faults(self, given: Mapping[str, Any], password: str | None = None) -> list[str]:
        """What is wrong with a site's own server. If it cannot be asked, slurmdbd says why."""
        if not uses_site_server(given):
            return []
        password = password or (read_text(self.conf_dir / PASSWORD_FILE) or "").rstrip("\n")
        settings = database_settings(given)
        login = Login(settings.get("StorageHost"), settings.get("StoragePort"), settings.get("StorageUser"), password)
        if not has_snapshot_isolation(self.installation.runner, login):
            return []
        return [
            f"The database server {login.host} has innodb_snapshot_isolation=ON, with which some of slurmdbd's writes "
            "fail. Set it to OFF in the server's my.cnf, and with SET GLOBAL."
        ]

    def differences(self, given: Mapping[str, Any]) -> list[dict[str, str]]:
        """How slurmdbd.conf differs from the inventory, the password aside."""
        path = self.conf_dir / "slurmdbd.conf"
        check_same_database(path.parent, given)
        password = (read_text(path.with_name(PASSWORD_FILE)) or "").rstrip("\n")
        before, after = _masked(read_text(path)), _masked(_text(self._settings(given, password)))
        return [file_diff(path, before, after)] if before != unless_only_sorted(after, before) else []

    def _converge(self, given: Mapping[str, Any], password: str | None, dry_run: bool) -> dict[str, Any]:
        path = self.conf_dir / "slurmdbd.conf"
        kept = path.with_name(PASSWORD_FILE)
        password = password or (read_text(kept) or "").rstrip("\n")
        if not uses_site_server(given):
            password = password or secrets.token_urlsafe(24)
        elif not (password or kept.exists()):
            raise MusterError("slurm_dbd_conf names your own StorageHost. Give its slurm_database_password too.")
        settings = self._settings(given, password)
        before = read_text(path)
        after = unless_only_sorted(_text(settings), before)
        result = {
            "changed": True,
            "diff": [file_diff(path, _masked(before), _masked(after))] if before != after else [],
        }
        systemd = self.head.systemd
        if dry_run and not systemd.unit("slurmdbd").active:
            return result
        server = None if uses_site_server(given) else MariaDB(self.installation.runner)
        user, name = settings.get("StorageUser"), settings.get("StorageLoc", DEFAULT_NAME)
        old_hash = server.stored_hash(user) if server else ""
        provided = not server or (old_hash == password_hash(password) and server.is_granted(user, name))
        unit = systemd.unit("slurmdbd")
        loaded = before == after and unit.active and not path.stat().st_mtime > unit.started
        if provided and loaded and is_private_to(path, self.slurm_user) and kept.exists():
            return {"changed": False}
        if dry_run:
            return result
        from . import timeline

        diff = timeline.files_diff({path.name: before or ""}, {path.name: after})
        # A database host of its own has no timeline.
        with timeline.recording(self.head, "slurmdbd", diff, "restart"):
            if server and not provided:
                server.provide(user, password_hash(password), name)
            try:
                self._start_on(path, after, settings)
            except MusterError as fault:
                words = str(fault).replace(password, "(hidden)") if password else str(fault)
                if server and old_hash:
                    server.provide(user, old_hash, name)
                ending = self._go_back(path, before if unit.active else None)
                raise timeline.RolledBackError(f"{words} {ending}") from None
            write_atomically(kept, f"{password}\n".encode(), 0o600)
        return result

    def _settings(self, given: Mapping[str, Any], password: str) -> Settings:
        ours = Settings.of(
            DbdHost=short_hostname(),
            SlurmUser=self.slurm_user,
            StoragePass=password or None,
            PrivateData=",".join(self.private_data) or None,
        )
        settings = database_settings(given).over(ours)
        settings = settings.including("Parameters", ["PreserveCaseUser"] if self.keeps_case else [])
        if "auth_jwt" in self.installation.plugins and ("AuthAltTypes" not in settings or settings.get("AuthAltTypes")):
            settings = settings.including("AuthAltTypes", ["auth/jwt"])
            settings = settings.including("AuthAltParameters", [f"jwt_key={self.installation.conf_dir}/{JWT_KEY_FILE}"])
        return settings

    def _start_on(self, path: Path, text: str, settings: Settings) -> None:
        systemd = self.head.systemd
        log_file = Path(settings.get("LogFile")) if settings.get("LogFile") else None
        if log_file:
            make_log_file(log_file, self.slurm_user)
        write_atomically(path, text.encode(), 0o600, self.slurm_user)
        complaints = systemd.complaints_from_now("slurmdbd", log_file)
        systemd.restart("slurmdbd")
        # slurmdbd opens its port only once it has the database.
        port = int(settings.get("DbdPort", "6819"))
        if outcome := systemd.await_ready("slurmdbd", lambda: not connection_fault("localhost", port), self.timeout):
            raise MusterError(f"slurmdbd {outcome}. It said: {complaints()}.")

    def _go_back(self, path: Path, working: str | None) -> str:
        fix = "Correct slurm_dbd_conf or slurm_database_password, and run again."
        if working is None:
            return fix
        listed = dict(re.findall(r"^(LogFile|DbdPort)=(\S+)$", working, re.MULTILINE))
        try:
            self._start_on(path, working, Settings.of(**listed))
        except MusterError:
            return f"The old slurmdbd.conf was put back, and fails too. {fix}"
        return f"The old slurmdbd.conf was put back and is live. {fix}"


def _text(settings: Settings) -> str:
    return HEADER + "".join(f"{line}\n" for line in settings.lines())


def _masked(text: str | None) -> str:
    return re.sub(r"(?im)(StoragePass\s*=).*", r"\1(hidden)", text or "")

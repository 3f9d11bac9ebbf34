"""MariaDB: a server on this host, as its root user over the socket, or a site's own."""

from __future__ import annotations

import hashlib
import re
import shutil
from dataclasses import field

from .._core.errors import MusterError
from .._core.records import dataclass
from .._core.runner import SYSTEM_PATH, Runner


def password_hash(password: str) -> str:
    """What mysql_native_password stores. Statements carry this, so no log or error can show the password."""
    return "*" + hashlib.sha1(hashlib.sha1(password.encode()).digest()).hexdigest().upper()


@dataclass(frozen=True)
class Login:
    """To a server that is not ours."""

    host: str
    port: str
    user: str
    password: str = field(repr=False)

    @property
    def arguments(self) -> list[str]:
        """A client's first ones. Without --no-defaults, a password in root's own settings would win."""
        named = {"host": self.host, "port": self.port, "user": self.user}
        return ["--no-defaults", *(f"--{key}={value}" for key, value in named.items() if value)]

    @property
    def environment(self) -> dict[str, str]:
        return {"MYSQL_PWD": self.password}


def client() -> str | None:
    return shutil.which("mariadb", path=SYSTEM_PATH) or shutil.which("mysql", path=SYSTEM_PATH)


def has_snapshot_isolation(runner: Runner, login: Login) -> bool:
    """False also for a server that lacks the setting, or does not let us in."""
    if not (program := client()):
        return False
    command = [program, *login.arguments, "--connect-timeout=10", "--batch", "--skip-column-names"]
    reply = runner.run(command, stdin="SELECT @@global.innodb_snapshot_isolation", environment=login.environment)
    return reply.stdout.strip() == "1"


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise MusterError(f"{name!r} cannot name a MariaDB user or database. Use letters, digits, _ and -.")
    return name


class MariaDB:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def stored_hash(self, user: str) -> str:
        return self._query(f"SELECT authentication_string FROM mysql.user WHERE {_account(user)}")

    def is_granted(self, user: str, database: str) -> bool:
        granted = f"SELECT Db FROM mysql.db WHERE {_account(user)} AND Db = '{_name(database)}'"
        return bool(self._query(f"SELECT 1 FROM information_schema.schemata WHERE schema_name IN ({granted})"))

    def provide(self, user: str, stored_hash: str, database: str) -> None:
        """Makes the user, its database and its grant. slurmdbd 24.11 dies if it has to make the database itself."""
        account = f"'{_name(user)}'@'localhost'"
        self._query(
            f"CREATE DATABASE IF NOT EXISTS `{_name(database)}`; CREATE USER IF NOT EXISTS {account} ACCOUNT LOCK;"
            f"ALTER USER {account} IDENTIFIED BY PASSWORD '{stored_hash}' ACCOUNT UNLOCK;"
            f"GRANT ALL ON `{database}`.* TO {account}",
            changing=True,
        )

    def footprint(self, database: str) -> tuple[str, int]:
        """The server's folder, and the bytes of this database's tables."""
        tables = f"information_schema.tables WHERE table_schema = '{_name(database)}'"
        folder, size = self._query(f"SELECT @@datadir, IFNULL(SUM(data_length + index_length), 0) FROM {tables}").split(
            "\t"
        )
        return folder, int(size)

    def empty(self, database: str) -> None:
        self._query(f"DROP DATABASE IF EXISTS `{_name(database)}`; CREATE DATABASE `{database}`", changing=True)

    def drop(self, database: str) -> None:
        self._query(f"DROP DATABASE IF EXISTS `{_name(database)}`", changing=True)

    def _query(self, statements: str, changing: bool = False) -> str:
        reply = self._runner.run(["mariadb", "--batch", "--skip-column-names"], stdin=statements, changing=changing)
        if reply.status:
            words = re.sub(r"\*[0-9A-F]{8,}", "(hidden)", reply.words)
            raise MusterError(
                f"MariaDB refused root: {words} Let root in over the socket, put its password in /root/.my.cnf, "
                "or set StorageHost in slurm_dbd_conf and manage the database yourself."
            )
        return reply.stdout.strip()


def _account(user: str) -> str:
    return f"User = '{_name(user)}' AND Host = 'localhost'"

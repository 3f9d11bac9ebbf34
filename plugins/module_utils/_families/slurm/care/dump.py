"""slurmdbd's database, to a file and back."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from ...._core.errors import MusterError
from ...._core.files import read_text
from ...._core.runner import Runner
from ...._drivers.slurm.conffile import SlurmConf
from ...._host.mariadb import Login, MariaDB
from ..head import Head

_SECONDS = 24 * 3600
# The script is fixed, and all that varies is an argument.
_SHELL = ("bash", "-o", "pipefail", "-c")


def database_conf(head: Head) -> SlurmConf:
    folder = head.installation.conf_dir
    return SlurmConf.parse(read_text(folder / "slurmdbd.conf") or "", lambda name: read_text(folder / name))


def dump(runner: Runner, conf: SlurmConf, database: str, own_server: bool, to: Path) -> None:
    login, environment = _login(conf, own_server)
    command = [*login, "--single-transaction", "--quick", "--no-tablespaces", database]
    script = 'umask 077; to=$1; shift; "$(command -v mariadb-dump || echo mysqldump)" "$@" | gzip -1 > "$to"'
    reply = runner.run([*_SHELL, script, "dump", str(to), *command], environment=environment, timeout=_SECONDS)
    if reply.status:
        to.unlink(missing_ok=True)
        raise MusterError(
            f"Dumping {database} to {to} failed: {reply.words}. Check MariaDB's client, and the free space."
        )


def load(runner: Runner, database: str, source: Path) -> None:
    MariaDB(runner).empty(database)
    script = 'gzip --decompress < "$1" | mariadb --database="$2"'
    runner.output([*_SHELL, script, "load", str(source), database], changing=True, timeout=_SECONDS)


def load_over(head: Head, database: str, own_server: bool, source: Path, keeping: Collection[str]) -> None:
    """In place of the tables that are there. It needs no more rights than slurmdbd has."""
    tables = [row[0] for row in query(head, database, own_server, "SHOW TABLES") if row[0] not in keeping]
    if tables:
        query(head, database, own_server, f"DROP TABLE {', '.join(map(quoted, tables))}", changing=True)
    login, environment = _login(database_conf(head), own_server)
    script = 'from=$1; shift; gzip --decompress < "$from" | "$(command -v mariadb || echo mysql)" "$@"'
    command = [*_SHELL, script, "load", str(source), *login, f"--database={database}"]
    reply = head.installation.runner.run(command, changing=True, environment=environment, timeout=_SECONDS)
    if reply.status:
        raise MusterError(f"Loading {source} into {database} failed: {reply.words[-1000:]}")


def quoted(name: str) -> str:
    return "`{}`".format(name.replace("`", "``"))


def query(head: Head, database: str, own_server: bool, statements: str, changing: bool = False) -> list[list[str]]:
    """slurmdbd need not run."""
    login, environment = _login(database_conf(head), own_server)
    script = '"$(command -v mariadb || echo mysql)" "$@"'
    command = [*_SHELL, script, "query", *login, "--batch", "--skip-column-names", f"--database={database}"]
    reply = head.installation.runner.run(
        command, changing=changing, stdin=statements, environment=environment, timeout=3600
    )
    if reply.status:
        raise MusterError(reply.words)
    return [line.split("\t") for line in reply.stdout.splitlines()]


def _login(conf: SlurmConf, own_server: bool) -> tuple[list[str], dict[str, str]]:
    """A client's first arguments, and its environment."""
    if own_server:
        return [], {}
    login = Login(*map(conf.get, ("StorageHost", "StoragePort", "StorageUser", "StoragePass")))
    return login.arguments, login.environment

"""slurmdbd's database, to a file and back."""

from __future__ import annotations

from pathlib import Path

from ..errors import MusterError
from ..files import read_text
from ..host.mariadb import MariaDB
from ..runner import Runner
from ..slurm.conffile import SlurmConf
from ..slurm_cluster.head import Head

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


def jobs_since(
    head: Head, database: str, own_server: bool, cluster: str, since: int, below_id: int
) -> tuple[list[list[str]], int]:
    """The rows of older jobs that had not ended by `since`, and the highest id. slurmdbd need not run."""
    table = "`{}_job_table`".format(cluster.lower().replace("`", "``"))
    statements = (
        f"SELECT IFNULL(MAX(id_job), 0) FROM {table}; "
        f"SELECT id_job, id_array_job, id_array_task, array_task_str, state FROM {table} "
        f"WHERE (time_end = 0 OR time_end >= {since}) AND IF(id_array_job, id_array_job, id_job) < {below_id} "
        "ORDER BY time_submit, job_db_inx"
    )
    login, environment = _login(database_conf(head), own_server)
    command = [*login, "--batch", "--skip-column-names", f"--database={database}"]
    script = '"$(command -v mariadb || echo mysql)" "$@"'
    reply = head.installation.runner.run(
        [*_SHELL, script, "ask", *command], stdin=statements, environment=environment, timeout=3600
    )
    if reply.status:
        raise MusterError(reply.words)
    highest, *rows = reply.stdout.splitlines()
    return [row.split("\t") for row in rows], int(highest)


def _login(conf: SlurmConf, own_server: bool) -> tuple[list[str], dict[str, str]]:
    """A client's first arguments, and its environment."""
    if own_server:
        return [], {}
    login = {"host": conf.get("StorageHost"), "port": conf.get("StoragePort"), "user": conf.get("StorageUser")}
    # Without --no-defaults, a password in root's own settings would win.
    arguments = ["--no-defaults", *(f"--{key}={value}" for key, value in login.items() if value)]
    return arguments, {"MYSQL_PWD": conf.get("StoragePass")}

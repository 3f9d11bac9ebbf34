"""systemd units and logrotate files. They replace the packages' own, which differ by vendor and give up at boot."""

from __future__ import annotations

from collections.abc import Sequence

from ..._drivers.slurm.installation import REEXEC_RELEASE
from ..._engine.resources.files import File
from ..._engine.resources.services import UNIT_FOLDER
from .render import HEADER


def unit_path(daemon: str) -> str:
    return f"{UNIT_FOLDER}/{daemon}.service"


def foreground(release: tuple[int, int]) -> tuple[str, str]:
    """The unit's type and the daemon's flags. A newer daemon must tell systemd of the process that replaces it."""
    return ("notify", "--systemd") if release >= REEXEC_RELEASE else ("simple", "-D -s")


def unit(daemon: str, command: str, *, kind: str = "simple", after: str = "", service: Sequence[str] = ()) -> File:
    lines = [
        "[Unit]",
        f"Description=Slurm {daemon}",
        "Wants=network-online.target munge.service",
        f"After=network-online.target remote-fs.target nss-user-lookup.target munge.service {after}".rstrip(),
        "# DNS, a mount or another host may come up much later than this one.",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        f"Type={kind}",
        f"EnvironmentFile=-/etc/default/{daemon}",
        f"EnvironmentFile=-/etc/sysconfig/{daemon}",
        *service,
        f"ExecStart={command} ${daemon.upper()}_OPTIONS",
        "ExecReload=/bin/kill -HUP $MAINPID",
        "Restart=on-failure",
        "RestartSec=5",
        "LimitNOFILE=131072",
        "TasksMax=infinity",
        "",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return File(unit_path(daemon), HEADER + "".join(f"{line}\n" for line in lines))


def log_rotation(daemon: str, log_file: str, owner: str) -> File:
    """It has the package's file name, since logrotate refuses a log that two files name."""
    return File(
        f"/etc/logrotate.d/{daemon}",
        f"""{HEADER}{log_file.replace("%n", "*").replace("%h", "*")} {{
    # Without this, logrotate skips a log whose folder others can write, as /var/log on Ubuntu.
    su root root
    weekly
    rotate 12
    maxsize 200M
    compress
    delaycompress
    missingok
    notifempty
    create 0600 {owner} root
    sharedscripts
    postrotate
        # USR2 reopens the log. HUP would reconfigure.
        if systemctl --quiet is-active {daemon}; then systemctl kill --kill-who=main --signal=USR2 {daemon}; fi
    endscript
}}
""",
    )

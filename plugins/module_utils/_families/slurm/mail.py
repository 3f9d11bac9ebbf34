"""The mail that jobs ask for with --mail-type."""

from __future__ import annotations

import getpass
import shlex
import shutil
import socket
from collections.abc import Mapping
from urllib.parse import urlsplit

from ..._core.errors import MusterError
from ..._core.runner import SYSTEM_PATH, Runner
from ..._engine.resources.base import Resource
from ..._engine.resources.files import PROGRAM_PATH, File, Program
from .defaults import MAIL_PROGRAM
from .host import SlurmHost
from .render import HEADER

_SECONDS = 30
_DETAILS = {
    "Cluster": "SLURM_CLUSTER_NAME",
    "Job": "SLURM_JOB_ID",
    "Name": "SLURM_JOB_NAME",
    "State": "SLURM_JOB_STATE",
    "Partition": "SLURM_JOB_PARTITION",
    "Nodes": "SLURM_JOB_NODELIST",
    "Waited": "SLURM_JOB_QUEUED_TIME",
    "Ran": "SLURM_JOB_RUN_TIME",
    "Folder": "SLURM_JOB_WORK_DIR",
}


def resources(member: SlurmHost) -> list[Resource]:
    """slurmctld calls its MailProg as `-s SUBJECT ADDRESSES`."""
    command = shlex.join([PROGRAM_PATH, "mail", f"--server={member.mail_server}", f"--sender={member.mail_sender}"])
    path = f'PATH="{member.prefix}/bin:$PATH"\n' if member.prefix else ""
    return [Program(), File(MAIL_PROGRAM, f'#!/bin/sh\n{HEADER}{path}exec {command} -- "$2" "$3"\n', mode="0755")]


def send(
    subject: str, to: str, server: str, sender: str, environment: Mapping[str, str], runner: Runner, more: str = ""
) -> None:
    """The subject and the addresses are a user's text."""
    # Imported here, since they would cost every probe of a controller 30 ms.
    import smtplib
    from email.message import EmailMessage
    from email.utils import formatdate, make_msgid

    here, addresses = socket.getfqdn(), [each.strip() for each in to.split(",") if each.strip()]
    if not addresses or any(each.startswith(("-", "|", "/")) or len(each.split()) > 1 for each in addresses):
        raise MusterError(f"No mail is sent to {to!r}. Give --mail-user addresses or login names.")
    message, body = EmailMessage(), _body(environment) + more
    message["Subject"] = subject = _one_line(subject)
    message["From"] = sender = sender or f"{getpass.getuser()}@{here}"
    message["Date"], message["Message-ID"] = formatdate(localtime=True), make_msgid(domain=here)
    message["Auto-Submitted"] = "auto-generated"
    recipients = [each if "@" in each else f"{each}@{here}" for each in addresses]
    message["To"] = ", ".join(recipients)
    message.set_content(body, cte="quoted-printable")
    if not server and (sendmail := shutil.which("sendmail", path=SYSTEM_PATH)):
        _hand_over([sendmail, "-i", "-f", sender, "--", *addresses], message.as_string(), runner)
    elif not server and (mail := shutil.which("mail", path=SYSTEM_PATH)):
        _hand_over([mail, "-s", subject, *addresses], body, runner)
    else:
        place = urlsplit(f"//{server or 'localhost'}")
        try:
            with smtplib.SMTP(place.hostname or "", place.port or 25, here, _SECONDS) as channel:
                channel.send_message(message, sender, recipients)
        except OSError as error:
            raise MusterError(
                f"{place.netloc} did not take the mail for {to}: {error}. Set slurm_mail_server."
            ) from None


def _body(environment: Mapping[str, str]) -> str:
    return "".join(
        f"{label}: {_one_line(environment[name])}\n" for label, name in _DETAILS.items() if name in environment
    )


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def _hand_over(command: list[str], text: str, runner: Runner) -> None:
    reply = runner.run(command, stdin=text)
    if reply.status:
        raise MusterError(f"{command[0]} did not take the mail: {reply.words}. Repair it, or set slurm_mail_server.")

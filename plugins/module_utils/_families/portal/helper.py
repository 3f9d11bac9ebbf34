"""All of the portal that runs as root: PAM, and the change of user.

The service sends one line of JSON on a socket that only it can open. It can act only as someone whose ticket it has,
and it gets a ticket only for a password, a link or a single sign-on that is checked here.
"""

from __future__ import annotations

import hmac
import json
import os
import pwd
import secrets
import socket
import syslog
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from socketserver import ForkingMixIn, StreamRequestHandler, UnixStreamServer
from typing import Any, NoReturn

from ..._core.errors import MusterError, visible_text
from ..._core.files import write_atomically
from ..._core.runner import SYSTEM_PATH, Runner
from ..._drivers import munge
from ..._engine.resources.files import PROGRAM_PATH
from ..._host.paths import groups_of_user
from .spec import SSO_SOCKET, PortalSettings

# What is read once for everyone, as Slurm's own user. It takes no arguments.
SHARED_WORK = ("queue", "cluster")
_KEY = Path("/var/lib/muster-portal-helper/key")
_PAM_RHOST, _PAM_DISALLOW_NULL_AUTHTOK = 4, 1
_LONGEST_REQUEST, _SECONDS = 65536, 30


class Gate:
    def __init__(self, settings: PortalSettings, key: bytes) -> None:
        self._settings, self._key = settings, key

    def log_in(self, asked: dict[str, str]) -> dict[str, Any]:
        if "password" in asked:
            name = asked["user"]
        else:
            name = self._by_link(asked["link"]) if "link" in asked else self._by_sso(asked["cookies"])
        # PAM comes first, so that a name which does not exist takes as long as a wrong password.
        self._ask_pam(name, asked["address"], asked.get("password"))
        account = self._account(name)
        claim = f"{account.pw_uid}:{int(time.time()) + 3600 * self._settings.login_hours}:{account.pw_name}"
        return {"ticket": f"{self._signature(claim)}:{claim}"}

    def check(self, ticket: str, address: str) -> dict[str, Any]:
        """Whether its holder may still be here."""
        account = self.holder(ticket)
        self._ask_pam(account.pw_name, address, None)
        groups = {group.lower() for group in groups_of_user(account.pw_name)}
        is_admin = not groups.isdisjoint(self._settings.admin_groups)
        return {"user": account.pw_name, "uid": account.pw_uid, "is_admin": is_admin}

    def holder(self, ticket: str) -> pwd.struct_passwd:
        signature, _colon, claim = ticket.partition(":")
        if not hmac.compare_digest(signature.encode(), self._signature(claim).encode()):
            raise MusterError("The ticket is not ours.")
        uid, ends, name = claim.split(":", 2)
        if int(ends) < time.time() or (account := self._account(name)).pw_uid != int(uid):
            raise MusterError("The login has ended.")
        return account

    def _signature(self, claim: str) -> str:
        return hmac.digest(self._key, claim.encode(), "sha256").hex()

    def _account(self, name: str) -> pwd.struct_passwd:
        account = pwd.getpwnam(name)
        is_service = Path(account.pw_shell).name in ("nologin", "false") or name == self._settings.slurm_user
        if not account.pw_uid or is_service:
            raise MusterError(f"{name} is root, or a service.")
        return account

    def _ask_pam(self, name: str, address: str, password: str | None) -> None:
        import pamela

        if "\0" in name:
            raise MusterError("That is no name.")
        answering = pamela.new_simple_password_conv([password or ""], "utf-8")
        handle = pamela.pam_start(self._settings.pam_service, name, answering)
        handle.set_item(_PAM_RHOST, address)
        status = 0 if password is None else pamela.PAM_AUTHENTICATE(handle, _PAM_DISALLOW_NULL_AUTHTOK)
        status = status or pamela.PAM_ACCT_MGMT(handle, 0)
        pamela.PAM_END(handle, status)
        if status:
            raise MusterError(f"PAM refuses someone at {address}: {pamela.PAMError(errno=status)}")

    def _by_link(self, credential: str) -> str:
        """munged itself refuses one that is too old, or that it has seen before."""
        uid, payload = munge.opened(Runner(syslog.syslog), credential)
        if payload != self._settings.link_payload:
            raise MusterError("The credential is no link to this portal.")
        return pwd.getpwuid(uid).pw_name

    def _by_sso(self, cookies: str) -> str:
        with closing(HTTPConnection("sso")) as channel:
            channel.sock = socket.socket(socket.AF_UNIX)
            channel.sock.settimeout(_SECONDS)
            channel.sock.connect(SSO_SOCKET)
            channel.request("GET", "/oauth2/auth", headers={"Cookie": cookies})
            reply = channel.getresponse()
        name, _at, domain = reply.getheader("X-Auth-Request-Email", "").partition("@")
        if reply.status != 202 or domain.lower() != self._settings.sso_domain:
            raise MusterError(f"oauth2-proxy answers {reply.status}, for the name {name!r} in the domain {domain!r}.")
        return name


class _Call(StreamRequestHandler):
    server: _Server
    # Unbuffered, since what follows the first line is the worker's to read.
    rbufsize, timeout = 0, _SECONDS

    def handle(self) -> None:
        try:
            answer = self._answer(json.loads(self.rfile.readline(_LONGEST_REQUEST)))
        except (MusterError, KeyError, ValueError, OSError, HTTPException) as refusal:
            syslog.syslog(syslog.LOG_AUTHPRIV | syslog.LOG_NOTICE, visible_text(f"portal: refused: {refusal}"))
            answer = {"refused": True}
        self.wfile.write(f"{json.dumps(answer)}\n".encode())

    def _answer(self, asked: dict[str, str]) -> dict[str, Any]:
        gate = self.server.gate
        if asked["do"] == "log in":
            return gate.log_in(asked)
        if asked["do"] == "check":
            return gate.check(asked["ticket"], asked["address"])
        is_shared = asked["do"] in SHARED_WORK
        account = pwd.getpwnam(self.server.slurm_user) if is_shared else gate.holder(asked["ticket"])
        return self._become(account, asked["do"])

    def _become(self, account: pwd.struct_passwd, work: str) -> NoReturn:
        os.initgroups(account.pw_name, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
        os.umask(0o022)
        self.connection.setblocking(True)
        for descriptor in (0, 1):
            os.dup2(self.connection.fileno(), descriptor)
        # The user can debug their own worker, so it gets no way to the helper's log.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        environment = {"HOME": account.pw_dir, "PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}
        os.execve(PROGRAM_PATH, [PROGRAM_PATH, "portal", "work", work], environment)


class _Server(ForkingMixIn, UnixStreamServer):
    max_children = 512
    gate: Gate
    slurm_user: str


def serve(listener: socket.socket) -> None:
    settings = PortalSettings.load()
    if not _KEY.exists():
        write_atomically(_KEY, secrets.token_bytes(32), 0o600)
    server = _Server("", _Call, bind_and_activate=False)
    server.socket, server.gate, server.slurm_user = listener, Gate(settings, _KEY.read_bytes()), settings.slurm_user
    server.serve_forever()

"""How a browser gets into a session."""

from __future__ import annotations

import base64
import html
import os
import secrets
import shlex
import shutil
import socket
import string
from collections.abc import Callable
from dataclasses import field
from pathlib import Path
from urllib.parse import quote, urlencode

from ..._core.codec import OMIT_NONE
from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._core.runner import Runner
from ..._engine.resources.files import PROGRAM_PATH
from ..._host.network import endpoint
from .catalogue import PLACEHOLDER, WebLogin
from .door import ask_for_secrets
from .session import VNC_PASSWORD, Connection, Session
from .sessions import NotReadyError, Sessions, require_ready
from .tunnel import sockets_of


@dataclass(frozen=True)
class ConnectionDetails:
    host: str
    port: int
    ssh: str  # the command that opens the tunnel
    password: str = field(repr=False)
    url: str = field(repr=False)
    form: dict[str, str] = field(repr=False)
    vnc_port: int | None = field(default=None, metadata=OMIT_NONE)


def connect(sessions: Sessions, name: str, runner: Runner) -> ConnectionDetails:
    """What a user needs to open the session. A desktop gets a new password each time."""
    require_ready(sessions.statuses([name])[0])
    session = sessions.session(name)
    if not (found := session.connection()):
        raise NotReadyError(f"The session {name} has just ended.")
    login = f"{sessions.user}@{sessions.catalogue.login_address or socket.getfqdn()}"
    if found.door:
        ssh, variables = _tunnel_command(session, found, login), ask_for_secrets(session, found, runner)
    else:
        ssh, variables = _without_a_door(session, found, login, runner)
    origin, password = f"http://localhost:{found.port}", variables.get("PASSWORD", "")
    if session.app.type == "web":
        url, form = web_link(session.app.connect, variables, origin)
        return ConnectionDetails(found.host, found.port, ssh, password, url, form)
    # What follows the # reaches no server's log.
    url = f"{origin}/vnc.html#autoconnect=1&resize=remote&password={password}"
    return ConnectionDetails(found.host, found.port, ssh, password, url, {}, found.vnc_port)


def _tunnel_command(session: Session, found: Connection, login: str) -> str:
    key = secrets.token_hex(3)
    tunnels = [word for port, path in sockets_of(session, found, key).values() for word in ("-L", f"{port}:{path}")]
    return shlex.join(["ssh", "-n", *tunnels, login, PROGRAM_PATH, "app", "tunnel", session.folder.name, key])


def _without_a_door(session: Session, found: Connection, login: str, runner: Runner) -> tuple[str, dict[str, str]]:
    ports = filter(None, [found.port, found.vnc_port])
    tunnels = [word for port in ports for word in ("-L", f"{port}:{endpoint(found.host, port)}")]
    variables = {"PASSWORD": new_vnc_password(session.folder, runner)} if found.vnc_port else found.variables or {}
    return shlex.join(["ssh", "-N", *tunnels, login]), variables


def web_request(login: WebLogin, variables: dict[str, str]) -> tuple[str, dict[str, str]]:
    """The path with its query, and the form, with the placeholders filled in."""

    def filled(text: str, escape: Callable[[str], str] = str) -> str:
        return PLACEHOLDER.sub(lambda name: escape(variables.get(name[1], "")), text)

    path = "/" + filled(login.path, quote).lstrip("/")
    if login.absolute:
        path = f"/{variables['HOST']}/{variables['PORT']}{path}"
    if login.query:
        separator = "&" if "?" in path else "?"
        path += separator + urlencode({key: filled(text) for key, text in login.query.items()})
    return path, {key: filled(text) for key, text in login.form.items()}


def web_link(login: WebLogin, variables: dict[str, str], origin: str) -> tuple[str, dict[str, str]]:
    """The URL that logs a browser in, and the form. For a POST, the URL is a page that submits that form."""
    path, form = web_request(login, variables)
    url = origin + path
    if login.method == "POST":
        fields = "".join(
            f'<input type="hidden" name="{html.escape(k)}" value="{html.escape(v)}">' for k, v in form.items()
        )
        page = f'<form method="post" action="{html.escape(url)}">{fields}</form>'
        page += "<script>HTMLFormElement.prototype.submit.call(document.forms[0])</script>"
        url = f"data:text/html;charset=utf-8;base64,{base64.b64encode(page.encode()).decode()}"
    return url, form


def new_vnc_password(folder: Path, runner: Runner) -> str:
    """Gives the desktop a new password.

    The server reads the file at each login. It is overwritten in place, since NFS clients cache a renamed one.
    """
    program = shutil.which("tigervncpasswd") or shutil.which("vncpasswd")
    if not program:
        raise MusterError("This host lacks vncpasswd. Add it to the group apps, and run site.yml.")
    password = "".join(secrets.choice(string.ascii_letters + string.digits) for each in range(8))
    path = folder / VNC_PASSWORD
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    reply = runner.run(["sh", "-c", 'exec "$0" -f 1<>"$1"', program, str(path)], stdin=f"{password}\n")
    if reply.status or path.stat().st_size != 8:
        raise MusterError(f"{program} wrote no password to {path}: {reply.words}. Make room there.")
    return password

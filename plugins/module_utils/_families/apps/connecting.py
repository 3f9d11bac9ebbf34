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
from typing import Any
from urllib.parse import quote, urlencode

from ..._core.errors import MusterError
from ..._core.runner import Runner
from ..._host.network import endpoint
from .catalogue import PLACEHOLDER
from .session import VNC_PASSWORD, Session
from .sessions import NotReadyError, Sessions, require_ready


def connect(sessions: Sessions, name: str, runner: Runner) -> dict[str, Any]:
    require_ready(sessions.statuses([name])[0])
    session = sessions.session(name)
    if not (found := session.connection()):
        raise NotReadyError(f"The session {name} has just ended.")
    ports = [found.port, *filter(None, [found.vnc_port])]
    tunnels = [word for port in ports for word in ("-L", f"{port}:{endpoint(found.host, port)}")]
    login = f"{sessions.user}@{sessions.catalogue.login_address or socket.getfqdn()}"
    shown = {"host": found.host, "port": found.port, "ssh": shlex.join(["ssh", "-N", *tunnels, login])}
    origin = f"http://localhost:{found.port}"
    if session.app.type == "web":
        return {**shown, **web_details(session.app.connect, found.variables or {}, origin)}
    password = new_vnc_password(session, runner)
    # What follows the # reaches no server's log.
    url = f"{origin}/vnc.html#autoconnect=1&resize=remote&password={password}"
    return {**shown, "password": password, "url": url, "form": {}, "vnc_port": found.vnc_port}


def web_request(way: dict[str, Any], variables: dict[str, str]) -> tuple[str, dict[str, str]]:
    """The path with its query, and the form."""

    def filled(text: str, escape: Any = str) -> str:
        return PLACEHOLDER.sub(lambda name: escape(variables.get(name[1], "")), text)

    query, form = ({key: filled(text) for key, text in way[part].items()} for part in ("query", "form"))
    path = (
        (f"/{variables['HOST']}/{variables['PORT']}" if way["absolute"] else "")
        + "/"
        + filled(way["path"], quote).lstrip("/")
    )
    return path + (f"{'&' if '?' in path else '?'}{urlencode(query)}" if query else ""), form


def web_details(way: dict[str, Any], variables: dict[str, str], origin: str) -> dict[str, Any]:
    path, form = web_request(way, variables)
    url = origin + path
    if way["method"] == "POST":
        fields = "".join(
            f'<input type="hidden" name="{html.escape(k)}" value="{html.escape(v)}">' for k, v in form.items()
        )
        page = f'<form method="post" action="{html.escape(url)}">{fields}</form>'
        page += "<script>HTMLFormElement.prototype.submit.call(document.forms[0])</script>"
        url = f"data:text/html;charset=utf-8;base64,{base64.b64encode(page.encode()).decode()}"
    return {"password": variables.get("PASSWORD", ""), "url": url, "form": form}


def new_vnc_password(session: Session, runner: Runner) -> str:
    """The server reads the file at each login. It is overwritten in place, since NFS clients cache a renamed one."""
    program = shutil.which("tigervncpasswd") or shutil.which("vncpasswd")
    if not program:
        raise MusterError("This host lacks vncpasswd. Add it to the group apps, and run site.yml.")
    password, path = (
        "".join(secrets.choice(string.ascii_letters + string.digits) for each in range(8)),
        session.folder / VNC_PASSWORD,
    )
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    reply = runner.run(["sh", "-c", 'exec "$0" -f 1<>"$1"', program, str(path)], stdin=f"{password}\n")
    if reply.status or path.stat().st_size != 8:
        raise MusterError(f"{program} wrote no password to {path}: {reply.words}. Check your quota.")
    return password

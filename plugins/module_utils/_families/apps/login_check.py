"""Checks that a session's app refuses a visitor who has no password."""

from __future__ import annotations

import re
import secrets
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import quote, urlencode, urljoin, urlsplit

from ..._core.errors import NoAnswerError
from ..._core.records import dataclass
from .catalogue import WebLogin
from .connecting import web_request
from .prefix import Prefix

_SECONDS = 20
_MOST_REDIRECTS = 8
_MOST_BYTES = 2**20
_STILL_STARTING = (502, 503, 504)
_PASSWORD_FIELD = re.compile(rb"""type\s*=\s*["']?password""", re.IGNORECASE)
# A site's own file for Jupyter may name no private path, and Jupyter's pages differ on each visit.
_JUPYTER_FILES, _JUPYTER_LISTING = "/api/contents", re.compile(rb'^\{"name": "", "path": ""')
_VNC_VERSION, _VNC_NO_LOGIN = b"RFB 003.008\n", 1


@dataclass(frozen=True)
class _Page:
    status: int
    body: bytes

    @property
    def is_content(self) -> bool:
        return 200 <= self.status < 300 and not _PASSWORD_FIELD.search(self.body)


def desktop_fault(vnc_port: int) -> str:
    """How a visitor gets into the desktop, or nothing if VNC asks for a password."""
    try:
        with socket.create_connection(("127.0.0.1", vnc_port), _SECONDS) as channel, channel.makefile("rb") as stream:
            stream.read(len(_VNC_VERSION))
            channel.sendall(_VNC_VERSION)
            logins = stream.read(stream.read(1)[0])
    except (OSError, IndexError) as error:
        raise NoAnswerError(f"VNC, on port {vnc_port}: {error}") from None
    return "VNC asks for none" if _VNC_NO_LOGIN in logins else ""


def web_app_fault(address: str, login: WebLogin, variables: dict[str, str]) -> str:
    """How a visitor gets into the web app, or nothing if it asks for a login."""
    try:
        try:
            return _web_fault_at(address, login, variables)
        except ConnectionRefusedError:
            # The node's other users reach an app that listens only there.
            return _web_fault_at("localhost", login, variables)
    except (OSError, HTTPException) as error:
        raise NoAnswerError(f"port {variables['PORT']}: {error!r}") from None


def _web_fault_at(host: str, login: WebLogin, variables: dict[str, str]) -> str:
    private = login.private or _JUPYTER_FILES
    plain = WebLogin(path=private, absolute=login.absolute)
    prefix = Prefix.of(login, variables)
    page = _visit(host, plain, {**variables, "PASSWORD": ""}, prefix)
    if page.is_content and (login.private or _JUPYTER_LISTING.search(page.body)):
        return f"{private} answers {page.status}"
    if login.private:
        return ""
    wrong = {**variables, "PASSWORD": secrets.token_hex(16)}
    page = _visit(host, login, wrong, prefix)
    # With no password in its link an app has a login of its own, or another secret, and there is nothing to compare.
    has_password = web_request(login, wrong) != web_request(login, variables)
    if has_password and page.is_content and page == _visit(host, login, variables, prefix):
        return "a wrong one gets the same page as the right one"
    return ""


def _visit(host: str, login: WebLogin, variables: dict[str, str], prefix: Prefix) -> _Page:
    """Fetches a page as a browser at the end of the tunnel would, with cookies and redirects.

    It never leaves the app's port.
    """
    target, form = web_request(login, variables)
    method, port = login.method, int(variables["PORT"])
    cookies: dict[str, str] = {}
    for _redirect in range(_MOST_REDIRECTS):
        headers = {"Host": f"localhost:{port}", "Content-Type": "application/x-www-form-urlencoded"}
        if cookies:
            headers["Cookie"] = "; ".join(cookies.values())
        with closing(HTTPConnection(host, port, timeout=_SECONDS)) as channel:
            sent = quote(prefix.for_the_app(target.partition("#")[0]), safe="%/?&=+:;,@!$'()*[]")
            channel.request(method, sent, urlencode(form) if method == "POST" else None, headers)
            reply = channel.getresponse()
            # A page that never ends, such as a stream of events, is known by its status.
            body = b"" if "event-stream" in reply.getheader("Content-Type", "") else reply.read(_MOST_BYTES)
        if reply.status in _STILL_STARTING:
            raise HTTPException(f"{reply.status} {reply.reason}")
        if not (300 <= reply.status < 400 and (location := reply.getheader("Location"))):
            break
        for cookie in reply.headers.get_all("Set-Cookie", []):
            cookies[cookie.partition("=")[0]] = cookie.partition(";")[0]
        onward = urlsplit(urljoin(f"http://localhost:{port}{target}", location))
        if onward.netloc != f"localhost:{port}":
            break
        target = (onward.path or "/") + (f"?{onward.query}" if onward.query else "")
        method = method if reply.status in (307, 308) else "GET"
    return _Page(reply.status, body.replace(variables["PASSWORD"].encode(), b""))

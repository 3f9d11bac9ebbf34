"""Logging in, by password, link or single sign-on, and out."""

from __future__ import annotations

import syslog
from typing import TYPE_CHECKING

from ...._core.errors import visible_text
from ..spec import COOKIE
from .calls import NotLetInError
from .portal import Portal, Visit, form_of
from .rendering import redirect

if TYPE_CHECKING:
    from aiohttp import web

_LAST_USER, _YEAR = f"{COOKIE}-last", 365 * 86400
_WRONG = "The name or the password is wrong, or this account may not log in here."
_USED = "This link has been used, or is over a minute old. Run muster portal login again."


async def _login_page(portal: Portal, request: web.Request) -> web.Response:
    return portal.renderer.page("login")


async def _link_page(portal: Portal, request: web.Request) -> web.Response:
    """The link's secret is after its #, which no server is sent, and a program that previews links presses nothing."""
    return portal.renderer.page("link")


async def _by_password(portal: Portal, request: web.Request) -> web.Response:
    form = await form_of(request)
    user = form.get("user", "").strip()
    return await _slowed(portal, request, user, {"user": user, "password": form.get("password", "")}, _WRONG)


async def _by_link(portal: Portal, request: web.Request) -> web.Response:
    """A link names nobody until it is opened, so its tries count against its address alone."""
    proof = {"link": f"MUNGE:{(await form_of(request)).get('link', '')}:"}
    return await _slowed(portal, request, request.headers["X-Muster-Address"], proof, _USED)


async def _slowed(portal: Portal, request: web.Request, name: str, proof: dict[str, str], refusal: str) -> web.Response:
    address = request.headers["X-Muster-Address"]
    if seconds := portal.backoff.seconds_to_wait(name, address):
        fault = f"Too many tries. Wait {seconds} s."
        return portal.renderer.page("login", 429, user=proof.get("user", ""), fault=fault)
    response = await _let_in(portal, request, proof, refusal)
    if response.status == 303:
        portal.backoff.succeeded(name, address)
    return response


async def _by_sso(portal: Portal, request: web.Request) -> web.Response:
    if not portal.settings.has_sso:
        return redirect("/login")
    if f"{COOKIE}-sso" not in request.cookies:
        return redirect("/oauth2/start?rd=/sso")
    refusal = "Your sign-on is of nobody who may log in here. Ask your admin."
    response = await _let_in(portal, request, {"cookies": request.headers["Cookie"]}, refusal)
    _set(response, f"{COOKIE}-sso", "", 0)
    return response


async def _let_in(portal: Portal, request: web.Request, proof: dict[str, str], refusal: str) -> web.Response:
    address = request.headers["X-Muster-Address"]
    try:
        cookie, login = await portal.logins.begin(proof, address)
    except NotLetInError:
        return portal.renderer.page("login", 401, user=proof.get("user", ""), fault=refusal)
    # Someone else's link would get their app's scripts into this browser, at the address of its user's own login.
    if "link" in proof and request.cookies.get(_LAST_USER, str(login.uid)) != str(login.uid):
        portal.logins.end(login.id)
        fault = f"This link is {login.user}'s, and this browser was last used by someone else. Use a private window."
        return portal.renderer.page("login", 403, fault=fault)
    syslog.syslog(syslog.LOG_AUTHPRIV | syslog.LOG_INFO, visible_text(f"portal: {login.user} logged in from {address}"))
    response = redirect("/")
    _set(response, COOKIE, cookie, None)
    _set(response, _LAST_USER, str(login.uid), _YEAR)
    return response


async def log_out(visit: Visit) -> web.Response:
    visit.portal.logins.end(visit.login.id)
    response = redirect("/login")
    _set(response, COOKIE, "", 0)
    # What the user's apps have left in this browser, service workers too.
    response.headers["Clear-Site-Data"] = '"storage"'
    return response


def _set(response: web.Response, name: str, value: str, seconds: int | None) -> None:
    response.set_cookie(name, value, max_age=seconds, path="/", secure=True, httponly=True, samesite="Lax")


PAGES = {
    ("GET", "/login"): _login_page,
    ("POST", "/login"): _by_password,
    ("GET", "/link"): _link_page,
    ("POST", "/link"): _by_link,
    ("GET", "/sso"): _by_sso,
}

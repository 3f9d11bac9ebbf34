"""The head's service, which renews hosts' certificates and issues those of app sessions, and asking it for one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.runner import Runner
from ..._drivers import munge
from ..._host import tls
from ..._host.tls_files import HEAD_NAME, session_domain
from .authority import Issuer
from .spec import AuthorityPlace

_FOR_A_SESSION = "muster session certificate\n"


def certificate_for(path: str, asked: Mapping[str, Any], runner: Runner, clock: Clock) -> str:
    if path == "/renew":
        return Issuer(clock).renew(str(asked["public_key"]))
    uid, payload = munge.opened(runner, str(asked["credential"]))
    if not payload.startswith(_FOR_A_SESSION):
        raise MusterError("That credential is not for a session's certificate.")
    return Issuer(clock).issue(payload.removeprefix(_FOR_A_SESSION), [f"*.{session_domain(uid)}"])


def serve(runner: Runner, clock: Clock, log: Callable[[str], object]) -> None:
    def answer(address: str, path: str, headers: object, asked: Any) -> tuple[int, Any]:
        try:
            return 200, {"certificate": certificate_for(path, asked, runner, clock)}
        except (MusterError, OSError) as fault:
            log(f"{address}: {fault}")
            return 403, {"error": str(fault)}

    tls.JsonServer(("", AuthorityPlace.load().port), answer).serve_forever()


def ask_for_a_session(public_key: str, runner: Runner) -> str:
    """As the session's user."""
    place, asked = AuthorityPlace.load(), {"credential": munge.credential(runner, _FOR_A_SESSION + public_key)}
    return str(tls.ask((place.address, place.port), HEAD_NAME, "/session", asked)["certificate"])

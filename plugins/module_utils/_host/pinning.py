"""Lets `requests` trust one exact certificate, such as a self-signed one that names no host."""

from __future__ import annotations

import base64
import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._core.errors import innermost

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")
# The words of OpenSSL and of urllib3. Each ends the connection before a request is sent on it.
_DISTRUST = ("CERTIFICATE_VERIFY_FAILED", "doesn't match", "no appropriate", "Fingerprints did not match")
# Each costs a handshake, and a longer file is a bundle of authorities.
_MOST_PINS = 16


def fingerprints(pem: str) -> list[str]:
    """The SHA-256 of each certificate in the text. A damaged one is left out."""
    found = []
    for body in _CERTIFICATE.findall(pem):
        with suppress(ValueError):
            found.append(hashlib.sha256(base64.b64decode(body)).hexdigest())
    return list(dict.fromkeys(found))


def is_distrust(error: BaseException) -> bool:
    """Whether a request failed because the server's certificate was turned down."""
    return any(words in innermost(error) for words in _DISTRUST)


def adapter(pinned: str = "", **options: Any) -> Any:
    """An HTTPAdapter that also accepts a server whose own certificate is in the PEM file `verify`, or in `pinned`.

    Such a certificate passes whatever its names and dates are. Any other is verified as usual.
    """
    from requests import ConnectionError as RequestFailed
    from requests.adapters import HTTPAdapter

    exact: dict[str, Any] = {}

    class Pinning(HTTPAdapter):
        def send(self, request: Any, **named: Any) -> Any:  # type: ignore[override]
            try:
                return super().send(request, **named)
            except RequestFailed as error:
                if not is_distrust(error):
                    raise
                refusal = error
            for each in [*fingerprints(pinned), *_pins_in(named.get("verify"))]:
                exact[each] = exact.get(each) or _exact_adapter(each, options)
                try:
                    return exact[each].send(request, **{**named, "verify": False})
                except RequestFailed as error:
                    if not is_distrust(error):
                        raise
            raise refusal

        def close(self) -> None:
            super().close()
            for each in exact.values():
                each.close()

    return Pinning(**options)


def _exact_adapter(fingerprint: str, options: dict[str, Any]) -> Any:
    from requests.adapters import HTTPAdapter

    class Exact(HTTPAdapter):
        def init_poolmanager(self, *given: Any, **named: Any) -> None:
            super().init_poolmanager(*given, **named, assert_fingerprint=fingerprint)

        def proxy_manager_for(self, proxy: str, **named: Any) -> Any:
            return super().proxy_manager_for(proxy, **named, assert_fingerprint=fingerprint)

    return Exact(**options)


def _pins_in(verify: object) -> list[str]:
    is_file = isinstance(verify, str) and Path(verify).is_file()
    found = fingerprints(Path(str(verify)).read_text(errors="replace")) if is_file else []
    return found if len(found) <= _MOST_PINS else []

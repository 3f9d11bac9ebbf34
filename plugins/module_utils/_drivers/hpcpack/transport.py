"""HTTP to a head or a node manager, with each way of failing in its own words."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from ..._core.errors import MusterError, NoAnswerError, innermost
from ..._host import pinning
from .connection import Connection

_RETRIES = 3


class UnreachableError(MusterError):
    """No connection was made, so nothing was carried out."""


class Transport:
    def __init__(self, connection: Connection, journal: Callable[[str], object]) -> None:
        self.connection, self._journal = connection, journal

    def send(
        self,
        who: str,
        url: str,
        body: Any = ...,
        *,
        repeatable: bool,
        changing: bool,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Sends one request, and gives the reply's JSON.

        Without `headers` it is for a head, which wants the client certificate.
        """
        outcome = "no answer"
        try:
            response = self._request(who, url, body, repeatable, headers)
            outcome = str(response.status_code)
        finally:
            if changing:
                self._journal(f"asked {url}: {outcome}")
        response.encoding = "utf-8"
        status, words = response.status_code, " ".join(response.text[:1000].split())[:300]
        if key := self.connection.authentication_key:
            words = words.replace(key, "(hidden)")
        if status in (401, 403):
            what = (
                "the client certificate. Give the cluster's"
                if headers is None
                else "the authentication key. Give the one that it has"
            )
            raise MusterError(f"{who} refused {what}.")
        if status == 550:
            raise MusterError(f"An execution filter of {who} failed: {words}. Check the site's filters there.")
        if status >= 300:
            raise MusterError(f"{who} answered {status}: {words or 'nothing more'}")
        try:
            return json.loads(response.text or "null")
        except (ValueError, RecursionError):
            raise NoAnswerError(f"{who} sent something other than JSON: {words}. Check the address.") from None

    def _request(self, who: str, url: str, body: Any, repeatable: bool, headers: Mapping[str, str] | None) -> Any:
        try:
            import requests
            from urllib3.exceptions import ConnectTimeoutError, InsecureRequestWarning
        except ImportError:
            raise MusterError("Python's requests is missing here. Install python3-requests.") from None
        given = self.connection
        certificate = given.client_cert and (
            (given.client_cert, given.client_key) if given.client_key else given.client_cert
        )
        try:
            with self._session(repeatable) as session, warnings.catch_warnings():
                warnings.simplefilter("ignore", InsecureRequestWarning)
                return session.request(
                    "GET" if body is ... else "POST",
                    url,
                    data=None if body is ... else body if isinstance(body, bytes) else json.dumps(body),
                    headers={"Content-Type": "application/json", **(headers or {})},
                    timeout=given.timeout,
                    verify=given.validate_certs and (given.ca_path or True),
                    cert=certificate if headers is None else None,
                    allow_redirects=False,
                )
        except requests.RequestException as error:
            cause, reason = innermost(error), getattr(next(iter(error.args), None), "reason", None)
            if pinning.is_distrust(error):
                raise MusterError(
                    f"The certificate of {who} is not trusted: {cause}. Give that very certificate as ca_path, "
                    "or its authority if it has this host's name."
                ) from None
            # A refused connection and a name that does not resolve are of this class too.
            if isinstance(reason, ConnectTimeoutError):
                raise UnreachableError(
                    f"{who} cannot be reached after {_RETRIES + 1} tries: {cause}. Check that it runs."
                ) from None
            raise NoAnswerError(f"{who} gave no answer: {cause}.") from None

    def _session(self, repeatable: bool) -> Any:
        import requests
        from urllib3.util import Retry

        given = self.connection

        class EvenRetry(Retry):
            def get_backoff_time(self) -> float:
                return given.retry_pause

        retry = EvenRetry(
            total=_RETRIES,
            read=_RETRIES if repeatable else 0,
            other=0,
            allowed_methods=None,
            respect_retry_after_header=False,
        )
        adapter, session = pinning.adapter(max_retries=retry), requests.Session()
        if not given.validate_hostname:
            adapter.poolmanager.connection_pool_kw["assert_hostname"] = False
        # No proxy is to see the key.
        session.trust_env = False
        for scheme in ("http://", "https://"):
            session.mount(scheme, adapter)
        return session

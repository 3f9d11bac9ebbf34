"""HTTP to CycleCloud, with each way of failing in its own words."""

from __future__ import annotations

import base64
import re
import warnings
from collections.abc import Mapping
from typing import Any

from ..._core.errors import MusterError, NoAnswerError, innermost
from ..._core.records import dataclass
from ..._host import pinning
from .connection import Connection

_RETRIED_STATUSES = (429, 500, 502, 503, 504)


@dataclass(frozen=True)
class Answer:
    status: int
    body: dict[str, Any]  # empty unless the request succeeded
    words: str = ""


class Transport:
    """Sends requests to CycleCloud.

    Every request is retried, since a change carries an id that CycleCloud carries out only once, or is harmless twice.
    """

    def __init__(self, connection: Connection, backoff: float = 1) -> None:
        try:
            import requests
            from urllib3.util import Retry
        except ImportError:
            raise MusterError("Python's requests is missing here. Install python3-requests.") from None
        # Retry-After is not obeyed: it would let the server set a wait with no end.
        retry = Retry(
            total=connection.retries,
            other=0,
            allowed_methods=None,
            status_forcelist=_RETRIED_STATUSES,
            backoff_factor=backoff,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        self._connection = connection
        self._session = requests.Session()
        self._session.auth = requests.auth.HTTPBasicAuth(connection.username.encode(), connection.password.encode())
        adapter = pinning.adapter(connection.certificate, max_retries=retry)
        self._session.mount(f"{connection.url.partition(':')[0]}://", adapter)

    def send(self, path: str, query: Mapping[str, str] | None = None, body: Mapping[str, Any] | None = None) -> Answer:
        """Gives the answer if it is a success, 400, 404 or 409, whose meaning depends on the call."""
        response = self._request("GET" if body is None else "POST", path, query, body)
        return self._failure(response) or self._parsed(response)

    def trigger(self, path: str) -> Answer:
        """As `send`, for a POST that has no body and whose reply says nothing but its status."""
        response = self._request("POST", path, None, None)
        return self._failure(response) or Answer(response.status_code, {})

    def _failure(self, response: Any) -> Answer | None:
        connection = self._connection
        response.encoding = "utf-8"
        status, where = response.status_code, f"CycleCloud at {connection.url}"
        if status == 401:
            raise MusterError(f"{where} refused the password of {connection.username}. Check username and password.")
        if status == 403:
            raise MusterError(
                f"{where} does not allow this to {connection.username}. Give the user a role on the cluster."
            )
        if 300 <= status < 400:
            target = self._shown(response.headers.get("Location", "").partition("?")[0])
            raise MusterError(
                f"{where} redirects to {target}. Give CycleCloud's own address as url, with no sign-in page between."
            )
        if status in (400, 404, 409):
            return Answer(status, {}, self._shown(response.text))
        if status >= 400:
            raise NoAnswerError(
                f"{where} answered {status}: {self._shown(response.text)}. Check the server, and run again."
            )
        return None

    def _parsed(self, response: Any) -> Answer:
        try:
            parsed = response.json()
        except (ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict):
            kind = "an HTML page" if response.text.lstrip().startswith("<") else "something"
            raise NoAnswerError(
                f"CycleCloud at {self._connection.url} sent {kind} in place of JSON: {self._shown(response.text)}. "
                "Check that url is CycleCloud itself, and no proxy or sign-in page."
            )
        return Answer(response.status_code, parsed)

    def _request(self, method: str, path: str, query: Mapping[str, str] | None, body: Mapping[str, Any] | None) -> Any:
        import requests
        from urllib3.exceptions import InsecureRequestWarning

        connection = self._connection
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", InsecureRequestWarning)
                return self._session.request(
                    method,
                    connection.url + path,
                    params=query,
                    json=body,
                    headers={"Accept": "application/json"},
                    timeout=connection.timeout,
                    verify=connection.validate_certs and (connection.ca_path or True),
                    allow_redirects=False,
                )
        except requests.RequestException as error:
            cause = innermost(error)
            if pinning.is_distrust(error):
                raise MusterError(
                    f"The certificate of CycleCloud at {connection.url} is not trusted: {cause}. "
                    "Give the certificate or its authority as ca_path. "
                    "With an authority, url needs a name that the certificate has."
                ) from None
            raise NoAnswerError(
                f"CycleCloud at {connection.url} gave no answer: {cause}. Check url and the network."
            ) from None

    def _shown(self, text: str) -> str:
        """A reply's text for a message, without the login, since an error page may repeat the request's headers."""
        login = f"{self._connection.username}:{self._connection.password}"
        for secret in (base64.b64encode(login.encode()).decode(), self._connection.password):
            text = text.replace(secret, "(hidden)")
        return " ".join(re.sub(r"<[^<>]*>", " ", text[:5000]).split())[:300].rstrip(".") or "nothing"

"""A client of slurmrestd that only reads. It never sends update_time, whose "nothing new" reads as an empty list."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..._core.activity import JobRun, NodeSample
from ..._core.errors import MusterError
from ..._core.records import dataclass
from . import rest_replies
from .client import exact_time
from .replies import ControllerHealth
from .token import Token, TokenSource

if TYPE_CHECKING:
    import requests

KNOWN_VERSIONS = range(38, 46)
# Before 24.11 a bad token and a dead controller both give 500, and slurmdbd's refusal gives 200.
_MAY_BE_A_REFUSAL = (200, 401, 403, 500, 511)
_PROXY_HAS_NO_SERVER = 502
_SECONDS_TO_CONNECT = 5
_SECONDS_TO_ANSWER = 120
_NO_DATABASE = "failed to open slurmdb connection"
_ODD_RECORD = (KeyError, IndexError, TypeError, ValueError, AttributeError)

Item = TypeVar("Item")


@dataclass(frozen=True)
class Listing(Generic[Item]):
    items: list[Item]
    skipped: int


class _ErrorReply(MusterError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class RestClient:
    """Reads from slurmrestd. Of several `urls`, the first that takes a connection is used."""

    def __init__(self, session: requests.Session, urls: Sequence[str], tokens: TokenSource) -> None:
        self._session, self._urls, self._tokens = session, [url.rstrip("/") for url in urls], tokens
        self._versions: dict[str, set[int]] = {}
        self.token: Token | None = None

    @property
    def version(self) -> int | None:
        return max(self._versions.get("slurm", ()), default=None)

    def nodes(self) -> Listing[NodeSample]:
        return self._list("slurm", "nodes", "alloc_cpus", rest_replies.read_node)

    def closed_partitions(self) -> set[str]:
        # From v0.0.40 on, hidden ones are listed only when asked for.
        query = {"flags": "ALL"} if self._newest("slurm") >= 40 else None
        closed = set()
        for record in self._get("slurm", "partitions", "partitions", list, query):
            with suppress(*_ODD_RECORD):
                name, is_open = rest_replies.read_partition(record)
                if not is_open:
                    closed.add(name)
        return closed

    def jobs(self) -> Listing[JobRun]:
        return self._list("slurm", "jobs", "job_state", rest_replies.read_job)

    def accounted_jobs(self, since: int, until: int, cluster: str = "") -> Listing[JobRun]:
        """Every run that slurmdbd has in this window."""
        query = {"start_time": exact_time(since), "end_time": exact_time(until), "skip_steps": "true"}
        if self._newest("slurmdb") >= 40:
            # skip_steps switches off these defaults. Older versions refuse the names.
            query |= {"show_duplicates": "true", "disable_truncate_usage_time": "true"}
        elif cluster:
            # Older versions would give the jobs of every cluster that shares this slurmdbd.
            query["cluster"] = cluster
        return self._list("slurmdb", "jobs", "derived_exit_code", rest_replies.read_accounted_job, query)

    def statistics(self) -> dict[str, int]:
        return rest_replies.read_statistics(self._get("slurm", "diag", "statistics", dict))

    def controllers(self) -> list[ControllerHealth]:
        held, found = self.token, self._pings()
        if any(each.up for each in found) or self.token is not held:
            return found
        # A controller that refuses the token shows as down. One that is down gives no new token.
        try:
            self.token = self._tokens.new()
        except MusterError:
            return found
        return self._pings()

    def _pings(self) -> list[ControllerHealth]:
        pings = self._get("slurm", "ping", "pings", list)
        try:
            return [rest_replies.read_ping(each) for each in pings]
        except _ODD_RECORD:
            raise MusterError(f"slurmrestd's ping cannot be read: {str(pings)[:200]}") from None

    def _list(
        self, api: str, name: str, mark: str, read: Callable[[Any], Item], query: Mapping[str, str] | None = None
    ) -> Listing[Item]:
        """The records of one listing.

        A record, known by the key `mark`, is read as soon as it is parsed, so that the whole tree is never held.
        """

        def read_record(parsed: dict[str, Any]) -> Any:
            if mark not in parsed:
                return parsed
            try:
                return (read(parsed),)
            except _ODD_RECORD:
                return None

        records = self._get(api, name, name, list, query, read_record)
        items = [record[0] for record in records if isinstance(record, tuple)]
        if len(records) > 1 and not items:
            raise MusterError(f"None of the {len(records)} {name} from slurmrestd can be read. Upgrade muster.hpc.")
        return Listing(items, len(records) - len(items))

    def _get(
        self,
        api: str,
        name: str,
        key: str,
        kind: type,
        query: Mapping[str, str] | None = None,
        hook: Callable[[dict[str, Any]], Any] | None = None,
    ) -> Any:
        def ask(version: int) -> dict[str, Any]:
            return self._authorized(f"/{api}/v0.0.{version}/{name}", query, hook)

        version = self._newest(api)
        try:
            reply = ask(version)
        except _ErrorReply as fault:
            if fault.status == 404:
                # slurmrestd was upgraded.
                self._versions = {}
                reply = ask(self._newest(api))
            elif (api, version) == ("slurm", 39) and _NO_DATABASE in str(fault) and 38 in self._versions[api]:
                reply = ask(38)
            else:
                raise
        if not isinstance(reply.get(key), kind):
            raise MusterError(f"slurmrestd's reply for /{api}/{name} has no {key}. Check the address and any proxy.")
        return reply[key]

    def _newest(self, api: str) -> int:
        if not self._versions.get(api):
            paths = " ".join(self._authorized("/openapi/v3").get("paths") or ())
            served = {(name, int(number)) for name, number in re.findall(r"/(slurm|slurmdb)/v0\.0\.(\d+)/", paths)}
            self._versions = {
                each: {number for name, number in served if name == each and number in KNOWN_VERSIONS}
                for each in ("slurm", "slurmdb")
            }
            if not self._versions[api]:
                offered = ", ".join(f"v0.0.{number}" for name, number in sorted(served) if name == api) or "no version"
                raise MusterError(
                    f"slurmrestd serves {offered} of /{api}, and Muster reads v0.0.{KNOWN_VERSIONS[0]} to "
                    f"v0.0.{KNOWN_VERSIONS[-1]}. Load one of those in slurmrestd, or upgrade muster.hpc."
                )
        return max(self._versions[api])

    def _authorized(
        self, path: str, query: Mapping[str, str] | None = None, hook: Callable[[dict[str, Any]], Any] | None = None
    ) -> dict[str, Any]:
        held = self.token
        token = self._current_token(any_will_do=path.endswith("/ping"))
        try:
            return self._request(path, query, hook, token)
        except _ErrorReply as fault:
            if fault.status not in _MAY_BE_A_REFUSAL or token is not held or _NO_DATABASE in str(fault):
                raise
            try:
                self.token = self._tokens.new()
            except MusterError as error:
                raise MusterError(f"{fault} {error}") from None
        return self._request(path, query, hook, self.token)

    def _current_token(self, any_will_do: bool) -> Token:
        """A token that is fresh enough.

        `any_will_do` is for /ping, which must be asked also while slurmctld can issue none.
        """
        now = self._tokens.clock.now()
        if self.token and (any_will_do or self.token.expires - self._tokens.margin > now):
            return self.token
        try:
            self.token = self._tokens.new()
        except MusterError:
            if not self.token or self.token.expires <= now:
                raise
        return self.token

    def _request(
        self, path: str, query: Mapping[str, str] | None, hook: Callable[[dict[str, Any]], Any] | None, token: Token
    ) -> dict[str, Any]:
        url, status, text = self._fetch(path, query, token)
        try:
            reply = json.loads(text, object_hook=hook, strict=False)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            said = " ".join(text[:400].replace(token.text, "(hidden)").split())[:200]
            raise _ErrorReply(f"slurmrestd at {url} answered {path} with {status}: {said}.", status)
        errors = [each for each in map(_error_words, reply.get("errors") or ()) if "Nothing found" not in each]
        if errors or status != 200:
            said = "; ".join(errors)[:400] or "no reason"
            raise _ErrorReply(f"slurmrestd at {url} answered {path} with {status}: {said}.", status)
        return reply

    def _fetch(self, path: str, query: Mapping[str, str] | None, token: Token) -> tuple[str, int, str]:
        import requests

        # 22.05 needs both headers.
        headers = {"X-SLURM-USER-NAME": token.user, "X-SLURM-USER-TOKEN": token.text, "Accept": "application/json"}
        faults = []
        for url in list(self._urls):
            try:
                response = self._session.get(
                    url + path,
                    params=query,
                    headers=headers,
                    timeout=(_SECONDS_TO_CONNECT, _SECONDS_TO_ANSWER),
                    # A redirect would carry the token elsewhere.
                    allow_redirects=False,
                )
            except (requests.RequestException, OSError) as error:
                faults.append(f"slurmrestd at {url} gave no answer: {error}.")
            else:
                if response.status_code != _PROXY_HAS_NO_SERVER:
                    return url, response.status_code, response.content.decode(errors="replace")
                faults.append(f"slurmrestd at {url} gave no answer: its proxy says {response.status_code}.")
            self._urls.append(self._urls.pop(0))
        raise MusterError(" ".join([*faults, "Start it, or open its port."]))


def _error_words(error: Any) -> str:
    parts = [error.get(key) for key in ("error", "description")] if isinstance(error, dict) else [error]
    return ": ".join(str(part) for part in parts if part) or "unknown error"

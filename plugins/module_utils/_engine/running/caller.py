"""Calling the library's functions on a host, with their types checked at the place of the call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from ..._core.clock import Clock
from ..._core.codec import encode
from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..calls import Answer, Request, read_as, reference
from ..machine import Machine
from .store import Store

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec

    Arguments = ParamSpec("Arguments")

First = TypeVar("First")
Opened_co = TypeVar("Opened_co", covariant=True)
Result = TypeVar("Result")
_MOST_ATTACHMENTS = 16


class UnreachableError(MusterError):
    """The connection to a host failed."""

    def __init__(self, host: str, words: str) -> None:
        super().__init__(f"{host} cannot be reached: {words}")
        self.words = words


class Link(Protocol):
    """Ansible's side of one task, which is connected to one host."""

    def send(self, host: str, request: Request, unseen: bool) -> Answer:
        """Ansible's output never has the answer. With `unseen`, it has no broken one either."""

    def reconnect(self) -> bool:
        """Logs in anew, and says whether that worked."""

    def say(self, text: str) -> None:
        """Shown at once."""

    def conclude(self, lines: list[str]) -> None:
        """Shows the run's last words."""

    def hosts_in_limit(self) -> list[str]:
        """Those that --limit leaves, also if they have failed."""

    def cloud_of(self, source: str) -> Any:
        """CycleCloud's client for that inventory source."""


class Context(Protocol[Opened_co]):
    """A dataclass that is sent along, from which the host makes a function's first argument."""

    def open(self, machine: Machine) -> Opened_co: ...


@dataclass
class Caller(Generic[First]):
    host: str
    link: Link
    store: Store
    clock: Clock
    dry_run: bool
    secrets: Mapping[str, str] = field(default_factory=dict)
    unseen: bool = False
    context: Context[Any] | None = None
    # After a call: the least and the most by which the host's clock is ahead of the control node's.
    clock_offset: tuple[float, float] = (0, 0)

    def using(self, context: Context[Opened_co]) -> Caller[Opened_co]:
        caller: Any = replace(self, context=context)
        return caller  # type: ignore[no-any-return]

    def call(
        self,
        function: Callable[Concatenate[First, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """The function must read its attachments before it changes anything, since it may be run again for one."""
        named = list(inspect.signature(function).bind(None, *args, **kwargs).arguments.items())[1:]
        context = (reference(type(self.context)), encode(self.context)) if self.context else None
        request = Request(reference(function), encode(dict(named)), context, self.secrets, dry_run=self.dry_run)
        for _try in range(_MOST_ATTACHMENTS):
            sent = self.clock.now()
            answer = self.link.send(self.host, request, self.unseen)
            if answer.error:
                raise MusterError(answer.error)
            if not answer.missing:
                self.clock_offset = (answer.clock - self.clock.now(), answer.clock - sent)
                result: Result = read_as(function, "return", answer.result)
                return result
            request = replace(request, attachments=[self.store.attached(answer.missing)])
        raise MusterError(f"{self.host} does not keep what it is sent. See what clears /run/muster-cache there.")

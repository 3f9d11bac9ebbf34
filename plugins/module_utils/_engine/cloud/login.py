"""CycleCloud's login on a node."""

from __future__ import annotations

from ..._core.records import dataclass
from ..._drivers.cyclecloud.connection import exposed_login_files, hide_login
from ..outcome import Change
from ..resources.base import Comparison, Difference, Resource


@dataclass(frozen=True)
class HiddenLogin(Resource):
    """With the login in jetpack's files, a job could stop every VM of the cluster."""

    def compare(self, seen: Comparison) -> Difference | None:
        if not (paths := " and ".join(map(str, exposed_login_files()))):
            return None
        return Difference(self, Change("hide", paths), f"Any user can read CycleCloud's login in {paths}")

    def apply(self, seen: Comparison) -> None:
        hide_login()

"""One look at a host, shared by every role: where it differs from its manifests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._core.clock import Clock
from .._core.runner import Runner
from .._host.packages import Distribution
from .._host.paths import gid_of, ids_of, path_state
from .._host.systemd import Systemd
from .manifest import Manifest, Observed, describe, differences


def compare(stages: Mapping[str, Manifest], runner: Runner, clock: Clock) -> tuple[dict[str, Any], dict[str, Any]]:
    """For each stage, the steps that are due, and those steps as a diff."""
    observed = _observe(list(stages.values()), runner, clock)
    steps = {stage: differences(manifest, observed) for stage, manifest in stages.items()}
    return steps, {stage: describe(due, observed) for stage, due in steps.items()}


def in_two_stages(install: Manifest, daemons: Callable[[], Manifest], runner: Runner, clock: Clock) -> dict[str, Any]:
    """The probe's answer. What the daemons need can be planned only once their packages are there."""
    steps, diffs = compare({"install": install}, runner, clock)
    later_steps, later_diffs = compare({"daemons": Manifest() if steps["install"] else daemons()}, runner, clock)
    return {
        "ready": not steps["install"],
        "manager": Distribution.of_this_host().manager,
        "steps": steps | later_steps,
        "diffs": diffs | later_diffs,
    }


def _observe(manifests: Sequence[Manifest], runner: Runner, clock: Clock) -> Observed:
    users = [user.name for manifest in manifests for user in manifest.users]
    packages = [name for manifest in manifests for name in manifest.packages]
    states = {path: path_state(Path(path)) for manifest in manifests for path in manifest.paths()}
    distribution = Distribution.of_this_host()
    return Observed(
        users=frozenset(filter(ids_of, users)),
        groups=frozenset(name for name in users if gid_of(name) is not None),
        packages=frozenset(distribution.installed(runner, packages)),
        held=frozenset(distribution.held(runner, [name for manifest in manifests for name in manifest.holds])),
        paths={path: state for path, state in states.items() if state},
        units=Systemd(runner, clock).units([each.name for manifest in manifests for each in manifest.services]),
        now=clock.now(),
    )

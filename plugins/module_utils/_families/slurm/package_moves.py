"""Moves all of a host's Slurm packages to another version or source, and back. It stops and starts no daemon."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.errors import MusterError
from ..._core.files import make_folder
from ..._core.records import dataclass
from ..._core.runner import Runner
from ..._host import installing
from ..._host.apt import Apt
from ..._host.package_manager import Order, PackageManager, WouldRemoveError
from ..._host.packages import Build, Distribution
from . import packages
from .host import SlurmHost
from .package_leftovers import configuration_kept
from .packages import EPEL_MARK, is_numbered_library, is_slurms, upstream, version_order

KEPT = Path("/var/lib/muster/packages")
_Fetch = Callable[[Mapping[str, str], Path], dict[str, Path]]
_WAY_BACK, _UNFINISHED = "kept.json", "unfinished.json"
# SchedMD's name for each package of Debian's that no part of a cluster needs.
_SCHEDMD_DEBS = {
    r"libpmi0(t64)?": "slurm-smd-libpmi0",
    r"libpmi2-0(t64)?": "slurm-smd-libpmi2-0",
    r"libslurm(db)?-perl": "slurm-smd-libslurm-perl",
    r"(libslurm|libpmi.*|slurm-wlm-.*)-dev": "slurm-smd-dev",
    r"slurm-wlm-doc": "slurm-smd-doc",
    r"slurm-wlm-torque": "slurm-smd-torque",
    r"sview": "slurm-smd-sview",
}


@dataclass(frozen=True)
class Move:
    """Each mapping gives packages' versions by their names."""

    version: str  # Slurm's, as installed
    to: str  # Slurm's, afterwards
    old: dict[str, str] = field(default_factory=dict)  # all of Slurm's packages
    new: dict[str, str] = field(default_factory=dict)
    replaced: list[str] = field(default_factory=list)  # the only packages that go
    held: list[str] = field(default_factory=list)  # afterwards
    moves: bool = False
    # Other packages that must change with Slurm's: new libraries, or a site's plugin.
    along: dict[str, str] = field(default_factory=dict)


KEPT_PACKAGES_FORMAT = Format(Move)


def installed_version(runner: Runner, member: SlurmHost) -> str:
    """The oldest, if a move was cut short. Empty for a Slurm that is not from packages."""
    builds = packages.installed_builds(member, Distribution.of_this_host(), runner)
    return upstream(builds[-1].version) if builds else ""


def plan(runner: Runner, member: SlurmHost, to: str, reinstall: bool = False) -> Move:
    """Changes nothing but the package lists. `to` is a release or a version, and the jump to it is not checked."""
    distribution, manager = _tools(runner)
    builds = packages.installed_builds(member, distribution, runner)
    if not builds:
        raise MusterError(f"Slurm on {member.name} is not from packages that Muster knows. Upgrade it by hand.")
    old = {each.name: each.version for each in builds}
    named = [*filter(is_slurms, packages.slurm_packages(member, distribution))]
    successors = _successors(member, distribution, old)
    manager.refresh()
    offers = manager.offers(sorted({*named, *successors.values(), EPEL_MARK}))
    first = next((name for name in named if name in successors.values()), named[0])
    chosen = _chosen(member, manager, [*offers, *builds], first, to)
    leaves_epel = EPEL_MARK in old and not any(
        each.name == EPEL_MARK and each.version == chosen.version for each in (*offers, *builds)
    )
    new = {}
    for name in dict.fromkeys([*named, *successors.values()]):
        if not is_numbered_library(name) and (version := _version_of(name, chosen, [*offers, *builds], distribution)):
            new[name] = version
    changes_source = leaves_epel or any(name != successors[name] for name in old)
    # Another source's packages have the numbered library's file too.
    left = [name for name in old if name not in new and (changes_source or not is_numbered_library(name))]
    lacking = [name for name in named if name not in new and (name in old or name in successors.values())]
    if left and not changes_source:
        superseded = manager.superseded_by([distribution.at_version(*each) for each in new.items()])
        lacking += [name for name in left if name not in superseded]
    if lacking:
        raise MusterError(
            f"The repositories of {member.name} lack {', '.join(dict.fromkeys(lacking))} at {chosen.version}, and "
            "all of Slurm's packages move together. Offer that too, or remove it from the host if nothing needs it."
        )
    # This adds the numbered library, if it has that version already.
    new |= {name: version for name, version in old.items() if name not in left and version == chosen.version}
    is_there = not left and all(each.is_whole and new.get(each.name, each.version) == each.version for each in builds)
    move = Move(upstream(builds[-1].version), upstream(chosen.version), old, new, left, moves=reinstall or not is_there)
    unfinished = stored.load(KEPT / _UNFINISHED, KEPT_PACKAGES_FORMAT)
    if unfinished and new.items() <= unfinished.new.items():
        # While packages are half moved, apt works out no dependencies.
        move = replace(move, new=unfinished.new, along=unfinished.along, moves=True)
    if move.moves:
        move = _with_dependencies(move, member, distribution, manager, chosen)
    holds = member.hold_packages or distribution.held(runner, list(old))
    return replace(move, held=sorted(move.new) if holds else [])


def download(runner: Runner, move: Move) -> None:
    """Beforehand, so that no daemon is down while a mirror is slow."""
    _files(_tools(runner)[1], {**move.new, **move.along}, KEPT)


def unpack(runner: Runner, move: Move, root: Path) -> None:
    """Puts the files of the move's packages under `root`. What was not downloaded before is not kept."""
    manager = _tools(runner)[1]
    with tempfile.TemporaryDirectory(dir=root) as scratch:
        for file in _files(manager, {**move.new, **move.along}, Path(scratch)).values():
            manager.unpack(file, root)


def install(runner: Runner, move: Move) -> None:
    """Needs no repository once `download` has run. It also finishes a move that was cut short."""
    distribution, manager = _tools(runner)
    files = _files(manager, {**move.new, **move.along}, KEPT)
    if (back := kept()) and back.old != move.new:
        # An upgrade that follows an unaccepted one shares its way back, which must undo both.
        replaced = sorted({*back.replaced, *_brought_by(move, back.new)})
        stored.save(KEPT / _WAY_BACK, KEPT_PACKAGES_FORMAT, replace(back, old=move.new, replaced=replaced))
    stored.save(KEPT / _UNFINISHED, KEPT_PACKAGES_FORMAT, move)
    _carry_out(distribution, manager, move, _order(distribution, runner, move, files, offline=True))


def keep(runner: Runner, move: Move) -> None:
    """Stores the files of the installed packages for `go_back`. Those from before a half-done move stay."""
    distribution, manager = _tools(runner)
    earlier = kept()
    has_begun = any(move.old.get(name) == version for name, version in move.new.items())
    if earlier and has_begun and earlier.version == move.to:
        return
    try:
        _keep_installed(manager, move.old)
    except MusterError as error:
        raise MusterError(
            f"The way back needs the files of Slurm {move.version}. List the repository that has them in "
            f"slurm_repositories, and run site.yml. {error}"
        ) from None
    along = {}
    for name, version in distribution.installed(runner, list(move.along)).items():
        # Few of them have to go back, so one that cannot be had does not stop the upgrade.
        with suppress(MusterError):
            _keep_installed(manager, {name: version})
            along[name] = version
    held = sorted(move.old) if move.held else []
    back = Move(move.to, move.version, move.new, move.old, _brought_by(move, move.old), held, moves=True, along=along)
    stored.save(KEPT / _WAY_BACK, KEPT_PACKAGES_FORMAT, back)
    _drop_all_but(move.old, move.new, move.along, along)


def kept() -> Move | None:
    return stored.load(KEPT / _WAY_BACK, KEPT_PACKAGES_FORMAT)


def is_back(runner: Runner) -> bool:
    back = kept()
    return back is not None and _has_arrived(Distribution.of_this_host(), runner, back)


def go_back(runner: Runner) -> None:
    back = kept()
    if not back:
        raise MusterError(f"{KEPT} has no packages of an earlier Slurm. Install that version by hand.")
    distribution, manager = _tools(runner)
    if _has_arrived(distribution, runner, back):
        if back.held:
            distribution.hold(runner, back.held, instead_of=back.replaced)
        return
    files = _files(manager, {**back.new, **back.along}, KEPT)
    # Libraries stay as they are, unless the old Slurm cannot live with them. Last, a repository may fill a gap.
    own = {name: files[name] for name in back.new}
    orders = [_order(distribution, runner, back, each, offline=True) for each in (own, files)]
    order = next((each for each in orders if _is_possible(manager, each)), replace(orders[-1], offline=False))
    _carry_out(distribution, manager, back, order)


def kept_files() -> list[Path]:
    """What only the way back needs, with its record first."""
    back = kept()
    if not back:
        return []
    stems = _stems(back.new, back.along) - _stems(back.old)
    return [KEPT / _WAY_BACK, *sorted(path for path in KEPT.iterdir() if path.stem in stems)]


def forget(runner: Runner) -> None:
    """Keeps the files of the version that is installed, which are the next upgrade's way back."""
    if back := kept():
        installed = back.new if is_back(runner) else back.old
        (KEPT / _WAY_BACK).unlink()
        _drop_all_but(installed)


def _tools(runner: Runner) -> tuple[Distribution, PackageManager]:
    distribution = Distribution.of_this_host()
    return distribution, installing.manager_of(distribution, runner)


def _brought_by(move: Move, before: Mapping[str, str]) -> list[str]:
    return [name for name in move.new if name not in before and not is_numbered_library(name)]


def _successors(member: SlurmHost, distribution: Distribution, old: Mapping[str, str]) -> dict[str, str]:
    """What each installed package is called by the source that the inventory names."""
    source, manager = packages.installed_source(member, distribution, old), distribution.manager
    if source == member.package_source:
        return {name: name for name in old}
    by_part = zip(packages.names_in(source, manager), packages.names_in(member.package_source, manager))
    renamed = {name: new[0] for names, new in by_part for name in names if new}

    def successor(name: str) -> str:
        if manager == "dnf":
            return name.replace("-ohpc", "") + ("-ohpc" if member.package_source == "openhpc" else "")
        return next((new for pattern, new in _SCHEDMD_DEBS.items() if re.fullmatch(pattern, name)), "")

    base = packages.slurm_packages(member, distribution)[0]
    return {name: renamed.get(name) or successor(name) or base for name in old}


def _chosen(member: SlurmHost, manager: PackageManager, known: Sequence[Build], name: str, to: str) -> Build:
    builds = {each.version: each for each in known if each.name == name}
    matching = [version for version in builds if f"{upstream(version)}.".startswith(f"{to}.")]
    version = packages.newest(member, known, matching)
    if not version:
        raise MusterError(
            f"The repositories of {member.name} offer {name} as {', '.join(builds) or 'nothing'}, and not as {to}. "
            f"Set slurm_repository, and run site.yml first.{manager.refresh_fault}"
        )
    if member.package_source == "schedmd" and any(each.name == EPEL_MARK and each.version == version for each in known):
        raise MusterError(
            f"{member.name} can get Slurm {to} only as EPEL's {version}, and slurm_package_source is schedmd. Add a "
            "repository with SchedMD's packages, under a version or release number that EPEL's do not have."
        )
    return builds[version]


def _version_of(name: str, chosen: Build, known: Sequence[Build], distribution: Distribution) -> str | None:
    """Debian builds some of Slurm's packages apart, and those have revisions of their own."""
    versions = {each.version for each in known if each.name == name}
    if chosen.version in versions:
        return chosen.version
    alike = [each for each in versions if upstream(each) == upstream(chosen.version) and distribution.manager == "apt"]
    return max(alike, key=version_order, default=None)


def _with_dependencies(
    move: Move, member: SlurmHost, distribution: Distribution, manager: PackageManager, chosen: Build
) -> Move:
    requests = {name: distribution.at_version(name, version) for name, version in (move.new | move.along).items()}
    order = replace(_order(distribution, manager.runner, move, requests, offline=False), pins=[chosen])
    try:
        effect = manager.checked_preview(order)
    except WouldRemoveError as error:
        raise MusterError(
            f"Slurm {move.to} on {member.name} would remove {', '.join(error.names)}, so nothing is changed. Offer a "
            "build of that for the new version, or remove it from the host."
        ) from None
    more = {name: version for name, version in effect.installs.items() if name not in move.new}
    new = move.new | {name: version for name, version in more.items() if version == chosen.version}
    along = {name: version for name, version in more.items() if name not in new}
    named = packages.slurm_packages(member, distribution)
    if held := distribution.held(manager.runner, [name for name in along if name not in named]):
        raise MusterError(
            f"Slurm {move.to} needs another version of {', '.join(sorted(held))}, which is held on {member.name}. "
            "Upgrade that first, or lift its hold."
        )
    return replace(move, new=new, along=along, replaced=sorted({*move.replaced, *effect.removes}))


def _order(
    distribution: Distribution, runner: Runner, move: Move, requests: Mapping[str, object], offline: bool
) -> Order:
    present = distribution.builds(runner, [*requests, *move.replaced, "libslurm*"])
    versions, names = {**move.along, **move.new}, {each.name for each in present}
    again = {each.name for each in present if each.version == versions.get(each.name)}
    broken = [str(requests[each.name]) for each in present if not each.is_whole and each.name in requests]
    if broken:
        # apt fails if it is told to install again what dpkg has only unpacked.
        again = set()
    return Order(
        install=[str(request) for name, request in requests.items() if name not in again],
        reinstall=[str(request) for name, request in requests.items() if name in again and name in move.new],
        remove=[name for name in move.replaced if name in names],
        may_remove=[*filter(is_numbered_library, names)],
        broken=broken,
        forced=True,
        offline=offline,
    )


def _is_possible(manager: PackageManager, order: Order) -> bool:
    try:
        manager.checked_preview(order)
    except MusterError:
        return False
    return True


def _carry_out(distribution: Distribution, manager: PackageManager, move: Move, order: Order) -> None:
    with _held_afterwards(distribution, manager.runner, move), configuration_kept(manager, list(move.old)):
        installing.install(manager, order)
    if not _has_arrived(distribution, manager.runner, move):
        raise MusterError(f"The package manager did not finish the move to Slurm {move.to}. See its log.")
    (KEPT / _UNFINISHED).unlink(missing_ok=True)


def _has_arrived(distribution: Distribution, runner: Runner, move: Move) -> bool:
    present = distribution.builds(runner, [*move.new, *move.replaced])
    wanted = {(name, version, True) for name, version in move.new.items()}
    return {(each.name, each.version, each.is_whole) for each in present} == wanted


@contextmanager
def _held_afterwards(distribution: Distribution, runner: Runner, move: Move) -> Iterator[None]:
    """Also after a failure, when the host may have some of each version."""
    others = distribution.held(runner, list(move.along))
    try:
        yield
    finally:
        names = sorted({*move.held, *(move.old if move.held else ()), *others})
        present = distribution.installed(runner, names)
        if wanted := [name for name in present if name in move.held or not is_numbered_library(name)]:
            distribution.hold(runner, wanted, instead_of=[name for name in names if name not in present])


def _file_name(name: str, version: str) -> str:
    return f"{name}_{version}".replace(":", "%3a")


def _files(
    manager: PackageManager, wanted: Mapping[str, str], folder: Path, fetch: _Fetch | None = None
) -> dict[str, Path]:
    """Each package's file, from the store or else downloaded into `folder`. A file appears only once it is whole."""
    files = {name: KEPT / f"{_file_name(name, version)}{manager.suffix}" for name, version in wanted.items()}
    missing = {name: wanted[name] for name, path in files.items() if not path.exists()}
    if not missing:
        return files
    make_folder(folder, 0o755)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        fetched = (fetch or manager.fetch)(missing, Path(scratch))
        if lacking := [f"{name} {version}" for name, version in missing.items() if name not in fetched]:
            raise MusterError(f"No repository offers {', '.join(lacking)}.")
        for name in missing:
            files[name] = fetched[name].replace(folder / files[name].name)
    return files


def _keep_installed(manager: PackageManager, installed: Mapping[str, str]) -> None:
    try:
        _files(manager, installed, KEPT)
    except MusterError:
        if not isinstance(manager, Apt):
            raise
        _files(manager, installed, KEPT, manager.repack)


def _stems(*wanted: Mapping[str, str]) -> set[str]:
    return {_file_name(*each) for versions in wanted for each in versions.items()}


def _drop_all_but(*wanted: Mapping[str, str]) -> None:
    stems = _stems(*wanted)
    for path in KEPT.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.suffix != ".json" and path.stem not in stems:
            path.unlink()

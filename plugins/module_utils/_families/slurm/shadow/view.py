"""The files that a shadow sees: the host's programs, with unpacked packages in the place of the installed ones."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from ...._core.files import make_folder
from ...._core.records import dataclass

# A read-only mount does not keep a program from a socket in it. So /run, /var, /tmp and /home are not there at all.
SYSTEM = tuple(Path("/", name) for name in ("usr", "etc", "opt", "bin", "sbin", "lib", "lib64"))
# Where the host's folders and the unpacked packages are mounted in the sandbox.
HOST, UNPACKED = Path("/.host"), Path("/.unpacked")


def below(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def in_real_folder(path: Path) -> Path:
    """/lib/x and /usr/lib/x are one file, and a package may use either name."""
    return path.parent.resolve() / path.name


@dataclass(frozen=True)
class Binaries:
    """Which Slurm a shadow runs. By default the installed one."""

    unpacked: Path | None = None  # packages' files, as they would lie under /
    replaced: Collection[Path] = ()  # the files of the packages that those replace

    @cached_property
    def added(self) -> dict[Path, Path]:
        """Each unpacked file, as a path in `unpacked`, by where it would be installed."""
        if not self.unpacked:
            return {}
        found = {}
        for folder, folders, files in os.walk(self.unpacked):
            inside = Path(folder).relative_to(self.unpacked)
            real = Path("/", inside).resolve()
            links = [name for name in folders if Path(folder, name).is_symlink()]
            found.update({real / name: inside / name for name in (*files, *links)})
        # A package manager keeps the site's configuration.
        return {path: source for path, source in found.items() if path.parts[1] != "etc" or not path.exists()}

    @cached_property
    def gone(self) -> frozenset[Path]:
        files = (path for path in self.replaced if not path.is_dir() and path.parts[1] != "etc")
        return frozenset(map(in_real_folder, files)) - self.added.keys()

    def has(self, path: Path) -> bool:
        path = in_real_folder(path)
        return path in self.added or (path not in self.gone and path.exists())


def shown_paths(wanted: Iterable[Path]) -> dict[Path, Path]:
    """The host's folders and files that a shadow sees, each with its real path. None lies in another."""
    present = [path for path in wanted if path.is_absolute() and path.exists()]
    names = {*filter(Path.exists, SYSTEM), *(Path(os.path.normpath(path)) for path in present)}
    names = (names | {path.resolve() for path in names}) - {Path("/")}
    return {path: path.resolve() for path in sorted(names) if names.isdisjoint(path.parents)}


def lay_out(root: Path, shown: dict[Path, Path], binaries: Binaries, own: Collection[Path]) -> None:
    """Fills `root` with links into HOST and UNPACKED, and leaves out the paths in `own`.

    Links need neither overlayfs, which hardened hosts turn off, nor a mount for each file.
    """
    left_out = {*binaries.gone, *own}
    children = _children([*binaries.added, *left_out])

    def place(path: Path) -> None:
        here = below(root, path)
        if path in left_out:
            return
        if binaries.unpacked and path in binaries.added:
            source = binaries.unpacked / binaries.added[path]
            here.symlink_to(source.readlink() if source.is_symlink() else UNPACKED / binaries.added[path])
        elif path.is_symlink():
            here.symlink_to(path.readlink())
        elif path in children:
            here.mkdir()
            here.chmod(0o755)
            for child in children[path].union(path.iterdir() if path.is_dir() else ()):
                place(child)
        else:
            here.symlink_to(below(HOST, path))

    for path, real in shown.items():
        make_folder(below(root, path.parent), 0o755)
        if path == real:
            place(path)
        else:
            below(root, path).symlink_to(real)


def _children(paths: Iterable[Path]) -> dict[Path, set[Path]]:
    """For each folder on the way to these paths, what in it leads to them."""
    found: dict[Path, set[Path]] = {}
    for path in paths:
        for each in (path, *list(path.parents)[:-1]):
            found.setdefault(each.parent, set()).add(each)
    return found

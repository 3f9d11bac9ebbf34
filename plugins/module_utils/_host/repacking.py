"""Makes a Debian package again from its installed files, for a version that no repository has any more."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from pathlib import Path

from .._core.runner import Runner

_LOCAL_FIELDS = re.compile(r"(?m)^(?:Status|Config-Version|Conffiles):.*\n(?: .*\n)*")


def repack(runner: Runner, name: str, target: Path) -> None:
    """Leaves its configuration files out: they may hold secrets by now, and dpkg leaves such files in place."""
    status = runner.output(["dpkg-query", "--status", name])
    configuration = set(re.findall(r"(?m)^ (/.*?) (?:[0-9a-f]{32}|newconffile)\b", status))
    listed = runner.output(["dpkg-query", "--listfiles", name])
    # A diverted file is followed by a line that says where it is.
    found = re.findall(r"(?m)^(/.+)(?:\n(?:locally diverted|diverted by \S+) to: (.+))?", listed)
    places = {Path(path): Path(moved or path) for path, moved in found if path not in configuration and path != "/."}
    folders = {path.parent for path in places}
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        root = Path(scratch, "root")
        (root / "DEBIAN").mkdir(parents=True)
        for folder in (root, root / "DEBIAN"):
            folder.chmod(0o755)
        for path, place in sorted(places.items()):
            if os.path.lexists(place):
                _copy(place, root / path.relative_to("/"), is_folder=path in folders)
        (root / "DEBIAN/control").write_text(_LOCAL_FIELDS.sub("", status), encoding="utf-8")
        for script in map(Path, runner.output(["dpkg-query", "--control-path", name]).split()):
            shutil.copy2(script, root / "DEBIAN" / script.suffix[1:])
        runner.output(["dpkg-deb", "--build", "-Zgzip", "-z1", str(root), str(target)], timeout=600)


def _copy(place: Path, copy: Path, is_folder: bool) -> None:
    """`is_folder` is for /lib and the like, which a package has as a folder and the host as a link."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    was = place.stat() if is_folder else place.lstat()
    if is_folder or (place.is_dir() and not place.is_symlink()):
        copy.mkdir(exist_ok=True)
    else:
        shutil.copy2(place, copy, follow_symlinks=False)
    os.chown(copy, was.st_uid, was.st_gid, follow_symlinks=False)
    if not copy.is_symlink():
        copy.chmod(was.st_mode & 0o7777)

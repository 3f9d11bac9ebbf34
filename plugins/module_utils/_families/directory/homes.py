"""Homes for newcomers. No folder that exists is ever touched."""

from __future__ import annotations

import os
import pwd
import shutil
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import field
from pathlib import Path

from ..._core.errors import MusterError, some_of
from ..._core.files import make_folder
from ..._core.records import dataclass
from ..._core.runner import Runner
from ..._host import quotas
from .people import People

SKELETON, WITH_QUOTAS = Path("/etc/skel"), Path("/home")


@dataclass
class Homes:
    made: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def without_home(people: People, names: Iterable[str], template: str) -> list[str]:
    """A first sieve that asks SSSD nothing. `template` is its override_homedir."""

    def expected(name: str) -> str:
        return template.replace("%u", name) or people.users[name].home or f"/home/{name}"

    return sorted(name for name in names if not os.path.lexists(expected(name)))


def make_homes(names: Collection[str], folders: Sequence[str], runner: Runner, dry_run: bool) -> Homes:
    homes, skipped, limited = Homes(), dict[str, list[str]](), []
    for name in names:
        try:
            account = pwd.getpwnam(name)
            home = Path(account.pw_dir)
            if not os.path.lexists(home):
                _check_place(home, folders)
                if not dry_run:
                    _make(home, account)
                homes.made.append(str(home))
                limited += [account.pw_uid] if home.is_relative_to(WITH_QUOTAS) else []
        except KeyError:
            skipped.setdefault("SSSD does not know them. See journalctl -u sssd", []).append(name)
        except MusterError as fault:
            skipped.setdefault(str(fault), []).append(name)
        except OSError as error:
            fix = "Put the host that serves it in cluster_storage, or set directory_home_folders: []"
            skipped.setdefault(f"{error.strerror}. {fix}", []).append(name)
    homes.problems += [f"{some_of(each)} gets no home: {why}." for why, each in skipped.items()]
    if limited and not dry_run and (limit := quotas.home_quota()):
        command, lines = quotas.setting(quotas.USER, WITH_QUOTAS, dict.fromkeys(limited, limit))
        if (reply := runner.run(command, stdin=lines, changing=True)).status:
            homes.problems.append(f"The new homes have no quota until site.yml is run: {reply.words}")
    return homes


def _check_place(home: Path, folders: Sequence[str]) -> None:
    """The path is the directory's word, and root acts on it."""
    tops = [Path(each).resolve() for each in folders]
    if ".." in home.parts or not any(top in home.resolve().parents for top in tops):
        raise MusterError("it would lie outside directory_home_folders")
    if any(each.lstat().st_uid for each in home.parents if os.path.lexists(each) and each.resolve() not in tops):
        raise MusterError("it would lie in another user's folder")


def _make(home: Path, account: pwd.struct_passwd) -> None:
    """It appears whole or not at all."""
    make_folder(home.parent, 0o755)
    staged = Path(tempfile.mkdtemp(dir=home.parent, prefix=".muster-"))
    try:
        if SKELETON.is_dir():
            shutil.copytree(SKELETON, staged, symlinks=True, dirs_exist_ok=True)
        staged.chmod(0o700)
        # The folder itself last, so that its user cannot change what root is working on.
        for path in (*staged.rglob("*"), staged):
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
        staged.rename(home)
    except OSError:
        shutil.rmtree(staged, ignore_errors=True)
        raise

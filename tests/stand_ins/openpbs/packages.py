"""The stand-in as Debian packages with OpenPBS's names, paths and defaults."""

import shutil
import subprocess
from pathlib import Path

LAUNCHER = (
    "#!/usr/bin/python3\nimport sys\nsys.path.insert(0, '/opt/pbs/lib')\nfrom openpbs.programs import main\nmain()\n"
)
START = r"""#!/bin/sh
. /etc/pbs.conf
[ "$PBS_SERVER" != CHANGE_THIS_TO_PBS_SERVER_HOSTNAME ] || exit 1
start() {
    [ "$2" = 1 ] || return 0
    lock=$PBS_HOME/$1_priv/$1.lock
    grep -qs "pbs_$1" "/proc/$(cat "$lock" 2>/dev/null || echo 0)/cmdline" && return 0
    rm -f "$lock"
    setsid -f "$PBS_EXEC/sbin/pbs_$1"
    until [ -s "$lock" ]; do sleep 0.1; done
}
config=$PBS_HOME/mom_priv/config
[ "$PBS_START_MOM" = 0 ] || grep -q '^\$restrict_user_maxsysid' "$config" ||
    echo '$restrict_user_maxsysid 999' >> "$config"
start server "$PBS_START_SERVER"; start sched "$PBS_START_SCHED"; start mom "$PBS_START_MOM"
"""
CONTROL = "Version: 23.06.06-1\nArchitecture: all\nMaintainer: none\nDescription: stand-in\n"
SCHEDULED = 'resources: "ncpus, mem, arch, host, vnode, aoe, eoe"'
UNIT = """[Service]
Type=forking
GuessMainPID=no
ExecStart=/opt/pbs/libexec/pbs_init.d start
ExecReload=/opt/pbs/libexec/pbs_init.d start
[Install]
WantedBy=multi-user.target
"""


def build(folder):
    for kind, daemons in (("server", ["server", "sched", "mom"]), ("execution", ["mom"]), ("client", [])):
        root, serves = folder / kind, int(kind == "server")
        starts = (
            "".join(f"PBS_START_{name}={serves}\n" for name in ("SERVER", "SCHED", "COMM"))
            + f"PBS_START_MOM={int(kind == 'execution')}\n"
        )
        server = "$(hostname -s)" if serves else "CHANGE_THIS_TO_PBS_SERVER_HOSTNAME"
        files = {
            "DEBIAN/control": f"Package: openpbs-{kind}\n{CONTROL}",
            "DEBIAN/postinst": f'#!/bin/sh\necho "PBS_SERVER={server}\n{starts}'
            'PBS_EXEC=/opt/pbs\nPBS_HOME=/var/spool/pbs" > /etc/pbs.conf\n'
            "cd /var/spool; mkdir -p pbs/server_priv pbs/sched_priv pbs/mom_priv/jobs; touch pbs/mom_priv/config\n"
            f"echo '{SCHEDULED}' > pbs/sched_priv/sched_config\nsystemctl daemon-reload\n",
            **({"opt/pbs/libexec/pbs_init.d": START, "usr/lib/systemd/system/pbs.service": UNIT} if daemons else {}),
            **{
                f"opt/pbs/bin/{name}": LAUNCHER
                for name in ("qmgr", "pbsnodes", "qstat", "qsub", "qdel", "qhold", "qrls")
            },
            "opt/pbs/pgsql/bin/postgres": LAUNCHER,
            **{f"opt/pbs/sbin/pbs_{name}": LAUNCHER for name in daemons},
        }
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
            (root / name).chmod(0o755 if text.startswith("#!") else 0o644)
        shutil.copytree(
            Path(__file__).parent, root / "opt/pbs/lib/openpbs", ignore=shutil.ignore_patterns("__pycache__")
        )
        subprocess.run(["dpkg-deb", "--root-owner-group", "--build", root, folder], check=True, capture_output=True)
        shutil.rmtree(root)
    return folder

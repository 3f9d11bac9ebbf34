"""setup.py. Like the real one, it refuses Debian, and starts the agent with no key."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

# From Ubuntu 22.04 and EL 9 on, the newer installer writes a unit in place of the init script.
IS_NEWER = True
HOME, SCRIPT = Path("/opt/hpcnodemanager"), Path("/etc/init.d/hpcagent")
UNIT_PATH = Path("/etc/systemd/system/hpcagent.service")
UNIT = f"""[Service]
WorkingDirectory={HOME}
ExecStart=/usr/bin/python3 -m hpcpack.agent nodemanager.json
Restart={"always" if IS_NEWER else "no"}
[Install]
WantedBy=multi-user.target
"""


def main(arguments):
    given = dict(each.partition(":")[::2] for each in arguments)
    if given.keys() - {"-managehosts"} != {"-install", "-connectionstring", "-certfile", "-certpasswd"}:
        sys.exit("Invalid argument")
    if not re.search(
        "PRETTY_NAME=.*(Ubuntu|CentOS|Red Hat|Alma|Rocky|SUSE)", Path("/etc/os-release").read_text(encoding="utf-8")
    ):
        sys.exit("Unknown linux distribution")
    if SCRIPT.exists() or (IS_NEWER and UNIT_PATH.exists()):
        return
    (HOME / "certs").mkdir(parents=True, mode=0o700, exist_ok=True)
    subprocess.run(["tar", "-xzf", Path(__file__).with_name("hpcnodeagent.tar.gz"), "-C", HOME], check=True)
    unpack = ["openssl", "pkcs12", "-in", given["-certfile"], "-nodes", "-passin", f"pass:{given['-certpasswd']}"]
    for suffix, part in (("pem", ["-nokeys"]), ("crt", ["-clcerts", "-nokeys"]), ("key", ["-nocerts"])):
        subprocess.run([*unpack, *part, "-out", HOME / f"certs/nodemanager.{suffix}"], check=True)
    base, name = "https://{0}:443/HpcLinux/api", socket.gethostname().partition(".")[0]
    config = {
        "ListeningUri": "https://0.0.0.0:40002",
        "NamingServiceUri": [
            f"https://{head}:443/HpcNaming/api/fabric/resolve/singleton/"
            for head in given["-connectionstring"].split(",")
        ],
        "DefaultServiceName": "SchedulerStatefulService",
        "RegisterUri": f"{base}/{name}/registerrequested",
        "HeartbeatUri": f"{base}/{name}/computenodereported",
        "MetricUri": "",
        **({"ClusterAuthenticationKey": ""} if IS_NEWER else {}),
        **({"HostsFileUri": f"{base}/hostsfile"} if "-managehosts" in given else {}),
        **{
            key: f"{HOME}/certs/nodemanager.{suffix}"
            for key, suffix in (("TrustedCAFile", "pem"), ("CertificateChainFile", "crt"), ("PrivateKeyFile", "key"))
        },
    }
    (HOME / "nodemanager.json").write_text(json.dumps(config))
    if IS_NEWER:
        UNIT_PATH.write_text(UNIT, encoding="utf-8")
    else:
        SCRIPT.write_text("#!/bin/sh\n### BEGIN INIT INFO\n# Default-Start: 2 3 4 5\n### END INIT INFO\n", "utf-8")
        # In place of the unit that systemd generates for an init script.
        Path("/usr/lib/systemd/system", UNIT_PATH.name).write_text(UNIT, encoding="utf-8")
    subprocess.run(
        "systemctl daemon-reload; systemctl enable hpcagent; systemctl start hpcagent; sleep 1", shell=True, check=True
    )


if __name__ == "__main__":
    main(sys.argv[1:])

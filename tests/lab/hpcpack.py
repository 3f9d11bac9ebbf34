"""HPC Pack's stand-ins on a lab: the head, and the installer on nodes that call themselves Ubuntu."""

import base64
import shutil
import subprocess

from .certificates import issue
from .hosts import CHECKOUT
from .podman import podman

KEY, PASSWORD = "Key-s3cret.~+/=", "the PFX's s3cret"


def offer_hpcpack(cluster):
    """The variables with which the nodes join."""
    folder, stand_ins = cluster.folder / "hpcpack", CHECKOUT / "tests/stand_ins"
    folder.mkdir()
    authority, certificate = issue(folder, "hpcpack.example.org")
    pack = ["openssl", "pkcs12", "-export", "-in", certificate, "-certfile", authority, "-passout", "stdin"]
    pfx = subprocess.run(pack, input=PASSWORD.encode(), capture_output=True, check=True).stdout
    shutil.copytree(stand_ins / "hpcpack", folder / "hpcpack")
    podman("cp", str(folder), f"{cluster.lab.container('head')}:/srv/")
    head = f"python3 -m hpcpack.head '{KEY}' server.pem ca.pem"
    cluster.root("head", f"systemd-run --working-directory=/srv/hpcpack {head}")
    cluster.root(
        "head",
        "apt-get update -qq; apt-get install -qq python3-requests",
    )

    installer = cluster.folder / "installer"
    installer.mkdir()
    shutil.copy(stand_ins / "hpcpack/installer.py", installer / "setup.py")
    subprocess.run(["tar", "-czf", installer / "hpcnodeagent.tar.gz", "-C", stand_ins, "hpcpack"], check=True)
    for node in cluster.hosts_in("hpcpack_compute"):
        podman("cp", str(installer), f"{cluster.lab.container(node)}:/srv/")
        cluster.put(
            node, "/etc/os-release", 'PRETTY_NAME="Ubuntu 24.04 LTS"\nID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"\n'
        )
    return {
        "hpcpack_heads": ["head"],
        "hpcpack_certificate": base64.b64encode(pfx).decode(),
        "hpcpack_certificate_password": PASSWORD,
        "hpcpack_authentication_key": KEY,
        "hpcpack_installer": "/srv/installer",
    }

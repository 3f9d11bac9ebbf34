#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cyclecloud_blob
short_description: Put a CycleCloud project's blob on a node
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Gets the blob with C(jetpack download), or copies it from a folder on the same host.
  - The file appears whole or not at all, with mode 0644. One that fails its checksum never replaces the old one.
extends_documentation_fragment:
  - muster.hpc._attributes
options:
  name:
    description: The blob's file name, or its path inside the project's blobs.
    type: str
    required: true
  project:
    description: The project to download from. Give this or O(src).
    type: str
  src:
    description: A folder on the managed host that holds the blob. It may be O(dest) itself.
    type: path
  dest:
    description: The folder to put it in.
    type: path
    default: /opt/azurehpc/blobs
  checksum:
    description:
      - C(sha256:DIGEST), or the same with C(md5), C(sha1), C(sha384) or C(sha512). CycleCloud supplies none.
      - A file that has it is not fetched again, and one that does not is.
    type: str
  force:
    description: Without O(checksum), download again even if the file exists.
    type: bool
    default: false
  timeout:
    description: The longest download, in seconds.
    type: int
    default: 1800
"""

EXAMPLES = r"""
- name: Download a project's file
  muster.hpc.cyclecloud_blob:
    name: tools.tar.gz
    project: site
  register: tools

- name: Copy it from a local folder, and check it
  muster.hpc.cyclecloud_blob:
    name: tools.tar.gz
    src: /opt/azurehpc/blobs
    dest: /opt/site
    checksum: "{{ tools.checksum }}"
"""

RETURN = r"""
path:
  description: Where the file is.
  returned: success
  type: str
checksum:
  description: Its digest, in the form of O(checksum).
  returned: success, unless check mode cannot know it
  type: str
"""

from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._drivers.cyclecloud.jetpack import Jetpack
from ..module_utils._engine.cloud.blobs import Blob, fetch

OPTIONS = {
    "name": {"required": True},
    "project": {},
    "src": {"type": "path"},
    "dest": {"type": "path", "default": "/opt/azurehpc/blobs"},
    "checksum": {},
    "force": {"type": "bool", "default": False},
    "timeout": {"type": "int", "default": 1800},
}


def provide(module: AnsibleModule) -> dict[str, Any]:
    given = module.params
    source = Path(given["src"]) if given["src"] else None
    blob = Blob(given["name"], Path(given["dest"]), given["project"], source, given["checksum"])
    jetpack = Jetpack(Runner(module.log))
    return fetch(blob, jetpack, force=given["force"], timeout=given["timeout"], dry_run=module.check_mode)


def main() -> None:
    either = [("project", "src")]
    module = AnsibleModule(OPTIONS, supports_check_mode=True, required_one_of=either, mutually_exclusive=either)
    report(module, lambda: provide(module))


if __name__ == "__main__":
    main()

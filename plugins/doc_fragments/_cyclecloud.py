# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - requests
options:
  url:
    description: CycleCloud's address. By default E(CYCLECLOUD_URL), or what O(node_config) says.
    type: str
  username:
    description: A CycleCloud user. By default E(CYCLECLOUD_USERNAME), or what O(node_config) says.
    type: str
  password:
    description: That user's password. By default E(CYCLECLOUD_PASSWORD), or what O(node_config) says.
    type: str
  cluster:
    description: The cluster's name. By default E(CYCLECLOUD_CLUSTER), or what O(node_config) says.
    type: str
  ca_path:
    description:
      - A PEM file with the server's certificate or its authority. By default E(CYCLECLOUD_CA_PATH).
      - The server's own certificate is accepted as exactly that one, whatever its names and dates are.
      - Without it, a node trusts the certificate in its C(connection.json) for the server that the file names.
    type: path
  validate_certs:
    description: Whether to verify the server's certificate. By default E(CYCLECLOUD_VALIDATE_CERTS), or V(true).
    type: bool
  node_config:
    description:
      - A node's own JSON configuration, which fills in the options that are not given.
        By default E(CYCLECLOUD_NODE_CONFIG).
      - With no O(url), C(node.json) and C(connection.json) in C(/opt/cycle/jetpack/config) are read if they exist.
    type: path
  timeout:
    description: How many seconds one request may go unanswered.
    type: int
    default: 30
  retries:
    description: How often a request is repeated after a connection fault, 429 or a server error, with doubling pauses.
    type: int
    default: 4
"""

    NODES = r"""
options:
  names:
    description: Node names, in any letter case. Each may be a host list such as C(hpc-[1-8]).
    type: list
    elements: str
    aliases: [name]
  ids:
    description: Node ids. They add to O(names).
    type: list
    elements: str
  hostnames:
    description: Hostnames, as CycleCloud has them. They add to O(names).
    type: list
    elements: str
  wait_timeout:
    description: The longest wait, in seconds.
    type: int
    default: 300
  poll_interval:
    description: Seconds between two polls. Each is one request, however many nodes are awaited.
    type: float
    default: 5
  on_failed:
    description:
      - What a wait does with a node that is C(Failed). CycleCloud retries many faults, so that is not always final.
      - Either way, a failure has CycleCloud's message.
    type: str
    choices: [wait, fail]
    default: wait
"""

# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - requests
notes:
  - On a node that has joined, and without O(heads), what is not given comes from C(nodemanager.json). That needs root.
  - This module is tested against stand-ins for HPC Pack.
options:
  heads:
    description: The head nodes. The first that can be reached is used. By default E(HPCPACK_HEADS).
    type: list
    elements: str
  authentication_key:
    description: The cluster's key for its Linux nodes. By default E(HPCPACK_AUTHENTICATION_KEY).
    type: str
  client_cert:
    description: The cluster's certificate as PEM, for the head's API. By default E(HPCPACK_CLIENT_CERT).
    type: path
  client_key:
    description: Its key, unless O(client_cert) holds that too. By default E(HPCPACK_CLIENT_KEY).
    type: path
  ca_path:
    description:
      - A PEM file with the authority of the head's and the nodes' certificates. By default E(HPCPACK_CA_PATH).
      - A certificate that is itself in the file is accepted whatever its names are, as a self-signed one needs.
    type: path
  validate_certs:
    description: Whether to verify certificates. By default V(true).
    type: bool
  validate_hostname:
    description:
      - Whether a certificate must also hold the host's name. All nodes share one, so it rarely does.
      - By default E(HPCPACK_VALIDATE_HOSTNAME), or V(true) unless the authority comes from C(nodemanager.json).
    type: bool
  use_tls:
    description: Whether the node managers speak HTTPS. By default V(true).
    type: bool
  port:
    description: The node managers' port. By default 40002, or 40000 without TLS.
    type: int
  timeout:
    description: How many seconds one request may go unanswered.
    type: int
    default: 40
"""

    NODE = r"""
options:
  node:
    description: The node's hostname.
    type: str
    required: true
  address:
    description: Where it is reached, if its name does not resolve here.
    type: str
attributes:
  check_mode:
    description: Sees that the node manager answers, and reports a change.
    support: full
  diff_mode:
    description: Shows what it changed.
    support: none
"""

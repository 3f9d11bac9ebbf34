---
argument_specs:
  main:
    short_description: Set up an OpenPBS server and its nodes
    description:
      - The one host of C(pbs_server) runs the server, and those of C(pbs_compute) each a MoM.
        Those of C(pbs_login) get the commands. Users can submit on all of them.
      - A host that has PBS already uses it. Otherwise it needs O(pbs_repository), or package files.
    options:
      pbs_server_packages:
        description: Package names, URLs, or paths on the host. With O(pbs_repository), by default C(openpbs-server).
        type: list
        elements: str
        default: []
      pbs_execution_packages:
        description: The same for the other nodes, and by default C(openpbs-execution).
        type: list
        elements: str
        default: []
      pbs_client_packages:
        description: The same for a host that is only in C(pbs_login), and by default C(openpbs-client).
        type: list
        elements: str
        default: []
      pbs_repository:
        description: A package repository to add.
        type: dict
        default: {}
        options:
          url: {description: Its address., type: str}
          signing_key: {description: The text of its public key in ASCII armour., type: str}
          trusted: {description: Whether to accept it without a key., type: bool}
          suite: {description: For apt. By default the repository is flat., type: str}
          components: {description: For apt with a suite. By default C(main)., type: list, elements: str}
      pbs_prefix:
        description: C(PBS_EXEC), if it is neither in C(/etc/pbs.conf) nor C(/opt/pbs).
        type: str
      pbs_conf:
        description: More settings of C(/etc/pbs.conf). A change restarts PBS, and is refused on a host that has jobs.
        type: dict
        default: {}
      pbs_mom_config:
        description: More lines of C(mom_priv/config). The MoM rereads them without a restart. A change that could end a job there is refused.
        type: list
        elements: str
        default: []
      pbs_shared_folders:
        description:
          - The folders that are the same on this node and where jobs are submitted, so that output is copied there with C(cp).
          - By default, those that the node mounts from the network or exports.
        type: list
        elements: str
      pbs_node_resources:
        description: This node's resources, over those that its MoM reports.
        type: dict
        default: {}
      pbs_queue:
        description: The queue that this node belongs to.
        type: str
      pbs_resources:
        description: On the server. Custom resources by name, each with C(type) and C(flag). The scheduler is told of them.
        type: dict
        default: {}
      pbs_queues:
        description:
          - On the server. Queues by name, each with qmgr's attributes, such as C(resources_max.walltime). A new one is enabled and started.
          - A queue that Muster made is deleted once it is left out. If the variable is not set, no queue changes.
        type: dict
      pbs_server_settings:
        description:
          - On the server. Its attributes as qmgr names them, such as C(default_queue). C(acl_hosts) adds to the cluster's own hosts.
          - One that is left out again gets its earlier value back. If the variable is not set, none changes.
        type: dict
      pbs_set_placement:
        description: On the server. Whether to set what placement by C(group_id) needs, and not only warn of what is missing.
        type: bool
        default: false
      pbs_valid_hostnames:
        description: On the server. Regular expressions, one of which a joining node's name must match.
        type: list
        elements: str
        default: []

---
argument_specs:
  main:
    short_description: Join Linux nodes to Microsoft HPC Pack
    description:
      - Each host of C(hpcpack_compute) gets the node manager, with the cluster's key, and is brought online.
      - It needs the first four options. The heads, the key, the certificate and its password default to the
        environment variables of the same names in capitals.
    options:
      hpcpack_heads:
        description: The head nodes' names.
        type: list
        elements: str
      hpcpack_certificate:
        description: The cluster's PFX file in base64. It is used when the node manager is installed.
        type: str
        no_log: true
      hpcpack_authentication_key:
        description: The head's key for Linux nodes.
        type: str
        no_log: true
      hpcpack_installer:
        description: The folder on the node that has HPC Pack's C(setup.py) and C(hpcnodeagent.tar.gz).
        type: str
      hpcpack_certificate_password:
        description: The PFX file's password.
        type: str
        no_log: true
      hpcpack_template:
        description: The node template that a new node gets.
        type: str
        default: Default ComputeNode Template
      hpcpack_groups:
        description: Node groups to make, and to add the node to while it is offline.
        type: list
        elements: str
        default: []
      hpcpack_manage_hosts:
        description: Whether the agent keeps the cluster's names in C(/etc/hosts).
        type: bool
        default: false
      hpcpack_settings:
        description: More of C(nodemanager.json). V(null) drops a setting. A change drains the node, and restarts the agent.
        type: dict
        default: {}
      hpcpack_drain_timeout:
        description: How many seconds a change waits for the node's jobs.
        type: int
        default: 600
      hpcpack_join_timeout:
        description: How many seconds a node may take to register, and for each change of its state.
        type: int
        default: 120
      hpcpack_api_host:
        description: The node from which C(drain), C(resume) and C(remove) call the head. By default one that they do not name.
        type: str

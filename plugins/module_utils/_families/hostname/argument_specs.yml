---
argument_specs:
  main:
    short_description: Give hosts their names, and see that DNS and CycleCloud agree
    description:
      - A host is renamed only if it has O(hostname_name), or comes from the inventory plugin C(muster.hpc.cyclecloud)
        and its configuration asks for it. A host with nothing to do is not contacted.
    options:
      hostname_name:
        description: The name to give this host, such as its C(inventory_hostname).
        type: str
      hostname_address:
        description: The IP address that the name stands for. For C(/etc/hosts), by default C(ansible_host).
        type: str
      hostname_hosts_file:
        description: Whether this host is in, and gets, a block of cluster names in C(/etc/hosts).
        type: bool
        default: false
      hostname_manage_agent:
        description: Whether the Azure agent may be configured and restarted.
        type: bool
        default: true
      hostname_wait:
        description: Whether forward and reverse lookups must agree with a name that is set.
        type: bool
        default: true
      hostname_wait_timeout:
        description: The longest wait in seconds for DNS, and then for CycleCloud.
        type: int
        default: 120
      hostname_republish_after:
        description: After how many seconds without effect the Azure agent is made to publish again.
        type: int
        default: 45

---
argument_specs:
  main:
    short_description: Start and stop CycleCloud nodes for the queue
    description:
      - A host in C(autoscale) is the head of Slurm, PBS or Grid Engine, and runs a cycle on a timer.
      - Slurm's backup controllers get the primary's settings and login, and run the cycles once they have taken over.
      - A host in C(autoscale_image) gets what a node needs, and no secret. New VMs boot from its image.
      - Slurm's cloud nodes reach C(slurm.conf) when C(slurm_install) runs after this role, as in C(site.yml).
    options:
      autoscale_mode:
        description: With V(shadow) a cycle only logs what it would do. With V(off) none runs, and all VMs stay.
        type: str
        default: active
        choices: [active, shadow, "off"]
      autoscale_scheduler:
        description: For a head of several schedulers, and for an image in an inventory with several.
        type: str
        choices: [slurm, pbs, gridengine]
      autoscale_url:
        description: CycleCloud's address. Without it, this and the next three come from the head's own C(node.json).
        type: str
      autoscale_username:
        description: A CycleCloud user.
        type: str
      autoscale_password:
        description: That user's password.
        type: str
        no_log: true
      autoscale_cluster:
        description: The cluster's name in CycleCloud.
        type: str
      autoscale_ca_path:
        description: A PEM file on the head, with CycleCloud's certificate or its authority.
        type: str
      autoscale_validate_certs:
        description: Whether to verify CycleCloud's certificate.
        type: bool
        default: true
      autoscale_nodearrays:
        description: The node arrays to manage. By default all compute arrays whose C(autoscale.enabled) is not false.
        type: list
        elements: str
        default: []
      autoscale_idle_timeout:
        description: Seconds without a job, after which a node is shut down.
        type: int
        default: 300
      autoscale_boot_timeout:
        description: Seconds after which a VM that the scheduler has never heard from is shut down.
        type: int
        default: 1800
      autoscale_capacity_backoff:
        description: Seconds for which a bucket that lacked capacity, or a Slurm node that failed, is not tried again.
        type: int
        default: 300
      autoscale_interval:
        description: Seconds from the end of one cycle to the start of the next.
        type: int
        default: 15
      autoscale_port:
        description: Where Slurm's controllers hand the munge key to new VMs.
        type: int
        default: 6821
      autoscale_settings:
        description: More of C(autoscale.json), such as C(default_resources), merged over what the other variables give.
        type: dict
        default: {}

---
argument_specs:
  main:
    short_description: Set up a Grid Engine master and its execution hosts
    description:
      - The one host of C(gridengine_master) runs the master, and those of C(gridengine_compute) each an execution daemon.
      - A master that has no queue gets C(all.q) on C(@allhosts). What the inventory does not declare stays.
    options:
      gridengine_root:
        description: C(SGE_ROOT) of a Grid Engine that is installed already. By default Debian's packages are installed.
        type: str
      gridengine_cell:
        description: C(SGE_CELL).
        type: str
        default: default
      gridengine_hostgroups:
        description: The host groups to put this host in. By default C(@allhosts), unless it is in some queue already.
        type: list
        elements: str
      gridengine_slots:
        description: This host's slots. By default its number of CPUs, in the queues where it has none yet.
        type: int
      gridengine_queues:
        description: The queues that O(gridengine_slots) is for. By default all that the host is in.
        type: list
        elements: str
      gridengine_complex_values:
        description: This host's complex values.
        type: dict
        default: {}
      gridengine_complexes:
        description: On the master. Complexes by name, each with the options of M(muster.hpc.gridengine_complex).
        type: dict
        default: {}
      gridengine_queue_settings:
        description:
          - On the master. Queues by name, each with attributes of C(queue_conf) other than C(slots). A missing queue is made.
          - What is dropped from here is taken back. While the variable is unset, nothing is.
        type: dict
      gridengine_parallel_environments:
        description:
          - On the master. Parallel environments by name, each with attributes of C(sge_pe).
          - C(smp) and C(mpi) are there by default, unless their value is null.
        type: dict
        default: {}
      gridengine_valid_hostnames:
        description: On the master. Regular expressions, one of which a joining host's name must match.
        type: list
        elements: str
        default: []

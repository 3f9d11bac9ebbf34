---
argument_specs:
  main:
    short_description: Keep a compute node closed while it lacks something that jobs need
    description:
      - For the compute nodes of every scheduler, and their images. A node opens by itself once it has everything.
    options:
      readiness_enabled:
        description:
          - Whether this node is watched.
          - By default it is where the inventory uses C(cluster_base), C(directory), C(software), C(cluster_mounts) or C(cluster_packages).
        type: bool
      readiness_infiniband:
        description: Whether each InfiniBand port that has once been up on this node must be up.
        type: bool
        default: true
      readiness_port:
        description:
          - Cluster-wide. The port on which a node says what it lacks. Below 1024, so that no user can answer in its place.
          - Only under OpenPBS and Grid Engine is it open to other hosts.
        type: int
        default: 511

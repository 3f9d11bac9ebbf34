---
argument_specs:
  main:
    short_description: Build a Slurm cluster, and keep it as the inventory says
    description:
      - The groups C(slurm_controller), C(slurm_compute), C(slurm_login), C(slurm_database) and C(slurm_rest) say what
        each host is. No variable is required.
      - A cluster-wide variable is read from the first controller, and is refused where a host has another value.
    options:
      slurm_cluster_name:
        description: Cluster-wide. The cluster's name, which cannot change once it is built.
        type: str
        default: cluster
      slurm_controller_order:
        description:
          - Cluster-wide. The hosts of C(slurm_controller), the primary first. By default the inventory's order.
          - Set it for an inventory that does not keep its order, such as AWX's.
        type: list
        elements: str
        default: []
      slurm_conf:
        description: Cluster-wide. Settings of C(slurm.conf) in any letter case, over the defaults. V(null) removes one.
        type: dict
        default: {}
      slurm_partitions:
        description:
          - Cluster-wide. Partitions by name. C(groups) and C(hosts) say which nodes, and every other key is Slurm's.
          - With none, the partition C(batch) holds every node.
          - Unless one sets C(Default), a new cluster's default is the first, and a built cluster keeps its own.
        type: dict
        default: {}
      slurm_cgroup_conf:
        description: Cluster-wide. Settings of C(cgroup.conf).
        type: dict
        default: {}
      slurm_topology_conf:
        description: Cluster-wide. The lines of C(topology.conf), each a mapping or the line's text.
        type: list
        elements: raw
        default: []
      slurm_plugstack_conf:
        description: Cluster-wide. The lines of C(plugstack.conf).
        type: list
        elements: str
        default: []
      slurm_acct_gather_conf:
        description: Cluster-wide. Settings of C(acct_gather.conf).
        type: dict
        default: {}
      slurm_mpi_conf:
        description: Cluster-wide. Settings of C(mpi.conf).
        type: dict
        default: {}
      slurm_oci_conf:
        description: Cluster-wide. Settings of C(oci.conf).
        type: dict
        default: {}
      slurm_job_container_conf:
        description: Cluster-wide. The lines of C(job_container.conf), each a mapping or the line's text. They replace Muster's.
        type: list
        elements: raw
        default: []
      slurm_private_tmp:
        description:
          - Cluster-wide. Whether each job has a C(/tmp) and a C(/dev/shm) of its own, which go at its end.
          - By default on in a new cluster with O(slurm_confinement) and Slurm 23.02 or later, and else as it is.
          - A change is refused while a job runs.
        type: bool
      slurm_configless:
        description: Cluster-wide. Whether nodes fetch the configuration from the controller, or each get a copy.
        type: bool
        default: true
      slurm_confinement:
        description: Cluster-wide. Whether cgroups hold jobs to their cores, memory and GPUs.
        type: bool
        default: true
      slurm_defaults:
        description: Cluster-wide. Whether Muster's default settings and partition apply, or only Slurm's own.
        type: bool
        default: true
      slurm_extra_nodes:
        description: Cluster-wide. Nodes that have no inventory host, such as cloud nodes. Each host list's settings.
        type: dict
        default: {}
      slurm_node_sets:
        description: Cluster-wide. Each C(NodeSet) by name, with its C(Nodes) or C(Feature).
        type: dict
        default: {}
      slurm_max_nodes:
        description: Cluster-wide. C(MaxNodeCount), which makes room for dynamic nodes.
        type: int
      slurm_includes:
        description: Cluster-wide. Files that C(slurm.conf) includes, and that another program writes.
        type: list
        elements: str
        default: []
      slurm_shared_gres_conf:
        description: Cluster-wide. Lines of C(gres.conf) that are written as they are.
        type: list
        elements: str
        default: []
      slurm_prune_nodes:
        description: Cluster-wide. Whether a node that has left the inventory is drained, and removed once it is empty.
        type: bool
        default: false
      slurm_allow_stranding:
        description:
          - Cluster-wide. Whether a change may leave queued jobs unable to start, or make them vanish from the queue.
          - Give it to one run of C(site) or C(remove), with C(-e). Ending a running job is refused all the same.
        type: bool
        default: false
      slurm_allow_unrehearsed:
        description:
          - Cluster-wide. Whether any change may go ahead where no shadow slurmctld can be started to rehearse it.
          - Muster's own checks then stand alone. Where a shadow does start, its verdict counts.
        type: bool
        default: false
      slurm_accounts:
        description: Cluster-wide. The C(qos), C(accounts) and C(users) of M(muster.hpc.slurm_accounting).
        type: dict
        default: {}
      slurm_accounts_prune:
        description: Cluster-wide. Whether the accounts, users and QOS that O(slurm_accounts) lacks are removed.
        type: bool
        default: false
      slurm_mail_server:
        description:
          - Cluster-wide. The SMTP server for the mail of jobs, as C(host) or C(host:port).
          - By default the controller's own C(sendmail) or C(mail), or else its port 25.
        type: str
      slurm_mail_from:
        description: Cluster-wide. The sender of that mail. By default SlurmUser at the controller's full name.
        type: str
      slurm_health:
        description: Cluster-wide. Whether Slurm runs C(muster health) on each node every five minutes.
        type: bool
        default: false
      slurm_required_mounts:
        description: The mount points that this node's slurmd waits for at its start, such as a site's Lustre or GPFS.
        type: list
        elements: str
        default: []
      slurm_health_mounts:
        description: The mount points without which O(slurm_health) drains this node.
        type: list
        elements: str
        default: []
      slurm_health_free_mb:
        description: By folder, the free megabytes below which O(slurm_health) drains this node.
        type: dict
        default: {/tmp: 100}
      slurm_pam_adopt:
        description: Whether SSH lets a user into this node only during a job there, for a host in no other Slurm group.
        type: bool
        default: false
      slurm_pam_admins:
        description: The groups whose members O(slurm_pam_adopt) always lets in, as it does root and Ansible's user.
        type: list
        elements: str
        default: [sudo, wheel, adm]
      slurm_backup_folder:
        description: Where the playbooks C(backup) and C(upgrade) keep backups, on the controller and the database host.
        type: str
        default: /var/backups/muster
      slurm_backup_keep:
        description: How many backups are kept.
        type: int
        default: 10
      slurm_prolog:
        description: Cluster-wide. The text of a script that runs as root on each node before a job.
        type: str
      slurm_epilog:
        description: Cluster-wide. The text of a script that runs as root on each node after a job.
        type: str
      slurm_health_check:
        description: Cluster-wide. The text of a script that runs as root on each node every five minutes.
        type: str
      slurm_job_submit_lua:
        description: Cluster-wide. The text of C(job_submit.lua).
        type: str
      slurm_munge_key:
        description: Cluster-wide. The munge key in base64, from Vault. By default one is made on the controller.
        type: str
        no_log: true
      slurm_jwt_key:
        description: Cluster-wide. The key that signs tokens, in base64. By default one is made on the controller.
        type: str
        no_log: true
      slurm_uid:
        description: Cluster-wide. The uid of SlurmUser where it is made. By default the controller's, or else 64030.
        type: int
      slurm_gid:
        description: Cluster-wide. The gid of SlurmUser where it is made. By default the controller's, or else 64030.
        type: int
      slurm_munge_uid:
        description: Cluster-wide. The uid of C(munge). By default its package chooses.
        type: int
      slurm_munge_gid:
        description: Cluster-wide. The gid of C(munge). By default its package chooses.
        type: int
      slurm_address:
        description: Where other hosts reach this one. By default the name that the role C(hostname) gives it, or its inventory name.
        type: str
      slurm_node_name:
        description: This host's node name. By default its inventory name, up to the first dot.
        type: str
      slurm_node_conf:
        description:
          - Settings of this node's line in C(slurm.conf), over what was detected.
          - Every C(slurm_node_conf_*) is merged over it in name order, so that several groups can add settings.
        type: dict
        default: {}
      slurm_gres_conf:
        description:
          - This node's lines of C(gres.conf), each a mapping or the line's text, without C(NodeName).
          - A line with C(Name=gpu) or C(AutoDetect) replaces the detected lines.
        type: list
        elements: raw
        default: []
      slurm_memory_margin:
        description: The percentage of this node's memory that is left out of its C(RealMemory).
        type: int
        default: 3
      slurm_detect_hardware:
        description: Whether this node is defined from its hardware, or by O(slurm_node_conf) alone.
        type: bool
        default: true
      slurm_accept_hardware:
        description: Whether to define this node as it is now, even with less than it had. Give it for one run.
        type: bool
        default: false
      slurm_dbd_conf:
        description: Settings of C(slurmdbd.conf). With C(StorageHost), that server is used and no MariaDB is installed.
        type: dict
        default: {}
      slurm_database_password:
        description: The password of slurmdbd's database user, from Vault. By default one is made on that host.
        type: str
        no_log: true
      slurm_rest_listen:
        description: The address and port of Slurm's REST API, by HTTPS. On a loopback address it is plain HTTP, for your own proxy.
        type: str
        default: 0.0.0.0:6820
      slurm_package_source:
        description: Whose package names to use. By default V(distribution), or V(none) with O(slurm_prefix).
        type: str
        choices: [distribution, schedmd, openhpc, none]
      slurm_packages:
        description: The site's own package names, for each part that differs from O(slurm_package_source).
        type: dict
        default: {}
        options:
          common: {description: For every host., type: list, elements: str}
          controller: {description: For controllers., type: list, elements: str}
          compute: {description: For compute nodes., type: list, elements: str}
          login: {description: For hosts that are only login nodes. The package of sackd., type: list, elements: str}
          database: {description: For the host of slurmdbd., type: list, elements: str}
          rest: {description: For hosts of slurmrestd., type: list, elements: str}
          pam: {description: For nodes with O(slurm_pam_adopt)., type: list, elements: str}
      slurm_hold_packages:
        description: Whether Slurm's packages are held, so that only the playbook C(upgrade) moves them.
        type: bool
        default: true
      slurm_repository:
        description: A package repository to add.
        type: dict
        default: {}
        options:
          url: {description: Its address., type: str}
          signing_key: {description: The text of its public key in ASCII armour., type: str}
          trusted: {description: Whether to accept it without a key., type: bool}
          suite: {description: For apt. By default the repository is flat., type: str}
          components: {description: For apt with a suite. By default C(main)., type: list, elements: str}
      slurm_repositories:
        description: More repositories, each with the keys of O(slurm_repository).
        type: list
        elements: dict
        default: []
      slurm_prefix:
        description: The folder above C(bin/) and C(sbin/) of a Slurm that is installed already.
        type: str
      slurm_conf_dir:
        description: The folder in which this Slurm looks for C(slurm.conf). By default C(/etc/slurm), or C(etc) under the prefix.
        type: str

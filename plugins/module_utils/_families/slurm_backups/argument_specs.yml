---
argument_specs:
  main:
    short_description: Have Slurm's backups made, proven and copied with no playbook run
    description:
      - The primary controller backs up the state, and the database host the database, in C(slurm_backup_folder).
      - Every variable is read from the primary controller. None is required.
    options:
      slurm_backup_every_hours:
        description: The time from one automatic backup to the next. V(0) switches them off.
        type: int
        default: 24
      slurm_backup_automatic_keep:
        description: How many automatic backups are kept. They never count against C(slurm_backup_keep).
        type: int
        default: 7
      slurm_backup_megabytes:
        description: The most that the automatic backups of the state may take on a host, and those of the database.
        type: int
        default: 10240
      slurm_backup_copy_to:
        description:
          - The host of the inventory that gets a copy of each, or V(none). A copy holds the cluster's keys.
          - By default the database host, a controller or the telemetry host, if it is no login or compute node.
        type: str
      slurm_backup_copy_port:
        description: The SSH port of that host.
        type: int
        default: 22

---
argument_specs:
  main:
    short_description: The day-two playbooks
    options:
      nodes: {description: For C(rolling). A host list as Slurm prints it or groups of the inventory., type: raw}
      task_file: {description: For C(rolling). A file of tasks to run on each host in its turn., type: str}
      reboot: {description: For C(rolling). Whether each host reboots in its turn., type: bool, default: false}
      max_out: {description: For C(rolling). The number or percentage of nodes out at once., type: raw, default: 10%}
      max_failures: {description: For C(rolling). After how many failed hosts it stops., type: int, default: 1}
      wait_timeout:
        description: How many seconds C(rolling) waits for the next host to empty, and C(upgrade) for slurmdbd.
        type: int
        default: 1209600
      upgrade_to: {description: For C(upgrade). A release such as V(24.11) or a version such as V(24.11.5)., type: raw}
      reinstall: {description: For C(upgrade). Whether to install the same version again., type: bool, default: false}
      allow_untried:
        description: >-
          For C(upgrade). Whether to go on where the new Slurm cannot be tried beforehand.
          It overrules no fault that a trial finds.
        type: bool
        default: false
      way_back_days:
        description: For C(upgrade). For how many days C(go_back) can undo it. With V(0) nothing is kept.
        type: int
        default: 14
      backup: {description: For C(restore). The name of the backup. By default the latest., type: str}
      scheduler: {description: "For C(restore). Which one if there are several, such as V(slurm) or V(pbs).", type: str}
      force:
        description: >-
          For C(restore). Whether to replace a state and a database that exist.
          For C(rotate_keys), whether to go on though a job's steps on several hosts may fail.
        type: bool
        default: false
      end_newer_jobs:
        description: For C(restore) and C(go_back). Whether to go on though jobs newer than the backup would be ended.
        type: bool
        default: false
      pbs_backup_folder: &folder
        description: Where C(backup) and C(restore) keep that scheduler's backups, on its head.
        type: str
        default: /var/backups/muster
      pbs_backup_keep: &keep {description: How many of them are kept., type: int, default: 10}
      gridengine_backup_folder: *folder
      gridengine_backup_keep: *keep
      rotate: {description: For C(rotate_keys). Which keys., type: str, default: "munge,jwt"}
      adopt_to: {description: For C(adopt). A new folder for the inventory., type: str}
      adopt_from: {description: For C(adopt). A C(slurm.conf) on the control node to read in place of a cluster., type: str}
      keep_includes: {description: For C(adopt). Included files that stay with another program. Commas part them., type: str}

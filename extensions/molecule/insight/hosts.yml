---
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_database, slurm_compute], preinstalled: head-node}
  login1: {groups: [slurm_login], preinstalled: login}

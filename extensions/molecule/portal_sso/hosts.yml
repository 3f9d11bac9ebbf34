---
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_compute, slurm_login, portal], preinstalled: head-node}

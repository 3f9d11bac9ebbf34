---
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_login, cluster_base]}
  gpu1: {groups: [slurm_compute, cluster_base]}

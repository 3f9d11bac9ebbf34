---
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_database], preinstalled: head}
  login1: {groups: [slurm_login], preinstalled: login}
  c01: {groups: [slurm_compute], preinstalled: node}
  c02: {groups: [slurm_compute], preinstalled: node}
  c03: {groups: [slurm_compute], preinstalled: node}

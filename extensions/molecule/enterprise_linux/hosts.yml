---
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_database, slurm_rest], enterprise: true}
  login1: {groups: [slurm_login], enterprise: true}
  c01: {groups: [slurm_compute], enterprise: true}
  # Plain Debian, for the same with apt.
  c02: {groups: [slurm_compute]}

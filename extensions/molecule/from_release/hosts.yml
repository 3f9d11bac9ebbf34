---
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_database, slurm_login, autoscale], preinstalled: head}
  c01: {groups: [slurm_compute], preinstalled: node}
  c02: {groups: [slurm_compute], preinstalled: node}
  watch: {groups: [telemetry]}
  azure: {groups: []}
  image: {groups: [autoscale_image], preinstalled: node}

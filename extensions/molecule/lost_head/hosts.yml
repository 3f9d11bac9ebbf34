---
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_database, slurm_login]}
  c01: {groups: [slurm_compute], preinstalled: node}
  watch: {groups: [telemetry], preinstalled: prometheus}

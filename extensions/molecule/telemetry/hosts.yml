---
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_database, slurm_login], firewall: true, preinstalled: head}
  c01: {groups: [slurm_compute], preinstalled: node}
  c02: {groups: [slurm_compute], preinstalled: node}
  watch: {groups: [telemetry], preinstalled: postgresql}

---
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_database, slurm_rest], shared: /shared, preinstalled: head}
  login1: {groups: [slurm_login]}
  c01: {groups: [slurm_compute], preinstalled: node}
  c02: {groups: [slurm_compute], hostname: ip-0A000004.example.org, preinstalled: node}

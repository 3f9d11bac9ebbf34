---
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_login, apps], shared: /home}
  c01: {groups: [slurm_compute, apps], shared: /home}
  c02: {groups: [slurm_compute, apps], shared: /home}

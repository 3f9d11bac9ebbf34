---
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_database, slurm_login, apps, portal], shared: /home, preinstalled: head}
  c01: {groups: [slurm_compute, apps], shared: /home, firewall: true, preinstalled: apps}

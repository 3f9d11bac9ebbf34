---
# Samba on the head stands for the site's domain controller.
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_database, directory], shared: /home, preinstalled: head}
  c01: {groups: [slurm_compute, slurm_login, directory], shared: /home, preinstalled: node}

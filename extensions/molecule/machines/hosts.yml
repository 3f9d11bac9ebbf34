---
# A container cannot serve or mount NFS, so a volume is their shared /home. `make vm` has the real thing.
suite: trixie
hosts:
  head: {groups: [slurm_controller, slurm_database, slurm_login, cluster_base], shared: /home, firewall: true, preinstalled: head-firewalld}
  c01: {groups: [slurm_compute, cluster_base], shared: /home, firewall: true, preinstalled: node-firewalld}

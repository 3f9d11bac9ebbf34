---
galaxy_info:
  author: Muster maintainers
  description: Installs interactive apps that run as Slurm jobs.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

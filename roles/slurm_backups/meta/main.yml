---
galaxy_info:
  author: Muster maintainers
  description: Has Slurm's backups made, proven and copied by a timer.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

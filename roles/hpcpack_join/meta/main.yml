---
galaxy_info:
  author: Muster maintainers
  description: Joins Linux nodes to Microsoft HPC Pack.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

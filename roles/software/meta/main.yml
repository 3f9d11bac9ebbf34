---
galaxy_info:
  author: Muster maintainers
  description: Installs compilers, MPI, modules and rootless containers.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

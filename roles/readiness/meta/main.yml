---
galaxy_info:
  author: Muster maintainers
  description: Keeps a compute node closed while it lacks something that jobs need.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

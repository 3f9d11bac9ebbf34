---
galaxy_info:
  author: Muster maintainers
  description: Takes a job through its steps. Private to this collection.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

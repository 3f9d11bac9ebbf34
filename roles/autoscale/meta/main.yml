---
galaxy_info:
  author: Muster maintainers
  description: Starts and stops CycleCloud nodes for the queue.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

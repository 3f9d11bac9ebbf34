---
galaxy_info:
  author: Muster maintainers
  description: Gives freshly installed machines users, a shared /home, time and names.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

---
galaxy_info:
  author: Muster maintainers
  description: Installs the site's packages, by group.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

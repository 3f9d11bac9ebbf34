---
galaxy_info:
  author: Muster maintainers
  description: Mounts the site's storage, and makes project folders and quotas.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

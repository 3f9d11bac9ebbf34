---
galaxy_info:
  author: Muster maintainers
  description: Makes the cluster's certificate authority, and each host's certificate.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

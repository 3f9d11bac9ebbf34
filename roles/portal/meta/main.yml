---
galaxy_info:
  author: Muster maintainers
  description: Serves one HTTPS address for apps, jobs, files and usage.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

---
galaxy_info:
  author: Muster maintainers
  description: Connects hosts to LDAP or Active Directory through SSSD.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

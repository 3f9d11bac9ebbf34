---
- name: Set up the portal
  ansible.builtin.import_role:
    name: muster.hpc.run
    rolespec_validate: false
  vars:
    muster_job: site
    muster_families: [portal]

---
- name: Connect the hosts to the directory
  ansible.builtin.import_role:
    name: muster.hpc.run
    rolespec_validate: false
  vars:
    muster_job: site
    muster_families: [directory]

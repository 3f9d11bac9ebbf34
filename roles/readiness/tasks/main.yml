---
- name: Have the nodes watch what they need
  ansible.builtin.import_role:
    name: muster.hpc.run
    rolespec_validate: false
  vars:
    muster_job: site
    muster_families: [cluster_base, readiness]

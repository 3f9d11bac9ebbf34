---
- name: Have backups made by themselves
  ansible.builtin.import_role:
    name: muster.hpc.run
    rolespec_validate: false
  vars:
    muster_job: site
    muster_families: [slurm_backups]

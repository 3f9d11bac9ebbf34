---
- name: Build the cluster
  hosts: all
  gather_facts: false
  become: true
  # The job reads --tags itself, since they limit what is changed and not what is checked.
  tags: [always]
  tasks:
    - name: Build the cluster
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: site
        muster_owns_play: true

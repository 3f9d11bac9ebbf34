---
# ansible-playbook -i hosts playbooks/restore.yml [-e backup=NAME]
- name: Restore a Slurm cluster
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Restore a Slurm cluster
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: restore

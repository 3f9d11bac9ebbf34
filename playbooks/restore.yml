---
# ansible-playbook -i hosts playbooks/restore.yml [-e backup=NAME]
- name: Restore a scheduler from its backup
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Restore a scheduler from its backup
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: restore

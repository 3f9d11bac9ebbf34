---
# ansible-playbook -i hosts playbooks/backup.yml
- name: Back up each scheduler
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Back up each scheduler
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: backup

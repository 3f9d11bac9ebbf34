---
# ansible-playbook -i hosts playbooks/accept_upgrade.yml
- name: Accept an upgrade, and close its way back
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Accept an upgrade, and close its way back
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: accept_upgrade

---
# ansible-playbook -i hosts playbooks/maintenance.yml -e step=announce -e start=2030-01-31T08:00 -e duration=8h
- name: Announce, list, cancel or close a maintenance window
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Announce, list, cancel or close a maintenance window
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: maintenance

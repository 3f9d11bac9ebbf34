---
# ansible-playbook -i hosts playbooks/remove.yml -e nodes=NODES
- name: Drain nodes, and remove them once they are empty
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Drain nodes, and remove them once they are empty
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: remove

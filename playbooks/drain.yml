---
# ansible-playbook -i hosts playbooks/drain.yml -e nodes=NODES
- name: Stop giving jobs to nodes
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Stop giving jobs to nodes
      ansible.builtin.import_role:
        name: muster.hpc.node_state
        rolespec_validate: false
      vars:
        node_state_wanted: drained

---
# ansible-playbook -i hosts playbooks/drain.yml -e nodes=NODES
- name: Stop giving jobs to nodes
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Stop giving jobs to nodes
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: drain

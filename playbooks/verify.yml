---
# ansible-playbook -i hosts playbooks/verify.yml -e user=NAME
- name: Try every node as an ordinary user
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Try every node as an ordinary user
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: verify

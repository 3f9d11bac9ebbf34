---
# ansible-playbook -i hosts playbooks/resume.yml -e nodes=NODES
- name: Let nodes take jobs again
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Let nodes take jobs again
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: resume

---
# ansible-playbook -i hosts playbooks/rolling.yml -e nodes=NODES -e task_file=FILE -e reboot=true
- name: Take hosts out in turns
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Take hosts out in turns
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: rolling

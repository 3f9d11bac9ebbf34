---
# ansible-playbook -i hosts playbooks/app.yml -e app_user=NAME -e app_id=jupyterlab
- name: Start or stop a user's session
  hosts: all
  gather_facts: false
  become: true
  vars:
    muster_logins: "{{ groups.slurm_login | default([]) | select('in', groups.apps | default([])) | list }}"
  tasks:
    - name: Check that some login node has the apps
      ansible.builtin.assert:
        that: muster_logins | length > 0
        fail_msg: No host is in both slurm_login and apps. Add one, and run site.yml.
        quiet: true
      run_once: true

    - name: Start or stop it on the first of them
      when: inventory_hostname == muster_logins | first
      block:
        - name: Start or stop the session
          muster.hpc.slurm_app:
            # AWX names whoever launched the job.
            user: "{{ app_user | default(awx_user_name) }}"
            state: "{{ app_state | default('started', true) }}"
            name: "{{ app_name | default(omit, true) }}"
            app: "{{ app_id | default('jupyterlab', true) }}"
            partition: "{{ app_partition | default(omit, true) }}"
            cores: "{{ app_cores | default(omit, true) }}"
            memory: "{{ app_memory | default(omit, true) }}"
            gpus: "{{ app_gpus | default(omit, true) }}"
            time: "{{ app_time | default(omit, true) }}"
            wait: true
          register: muster_session

        # Others can read a job's results, so the password stays on the cluster.
        - name: Hand the session to whoever started the run
          ansible.builtin.set_stats:
            data:
              app_session: "{{ muster_session.session }}"
              app_connect: ssh {{ inventory_hostname }} muster app connect {{ muster_session.session.id }}
          when: muster_session.session is defined

---
# Shared by every scenario. Each lists its hosts in hosts.yml, and the lab makes them.
driver:
  name: default
dependency:
  name: galaxy
  enabled: false
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/.lab/${MOLECULE_SCENARIO_NAME}/hosts.yml
        - --diff
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
    ANSIBLE_INTERNAL_POLL_INTERVAL: "0.01"
    ANSIBLE_DISPLAY_SKIPPED_HOSTS: "false"
  playbooks:
    create: ../shared/create.yml
    destroy: ../shared/destroy.yml
    converge: ${MOLECULE_PROJECT_DIRECTORY}/site.yml
scenario:
  test_sequence: [destroy, create, check, converge, verify, destroy]
verifier:
  name: testinfra
  options:
    verbose: true
    exitfirst: true
    durations: "5"

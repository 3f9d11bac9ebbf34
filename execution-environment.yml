---
# ansible-galaxy collection build && ansible-builder build --tag muster
version: 3
images:
  base_image:
    name: python:3.13-slim
options:
  package_manager_path: /bin/true
dependencies:
  python_interpreter:
    python_path: /usr/local/bin/python3
  ansible_core:
    package_pip: ansible-core>=2.16,<2.23
  ansible_runner:
    package_pip: ansible-runner
  python: meta/requirements.txt
  # An inventory source runs no playbook, beside which the project's own copy would be found.
  galaxy:
    collections:
      - {name: collection/muster-hpc-0.1.0.tar.gz, type: file}
additional_build_files:
  - {src: muster-hpc-0.1.0.tar.gz, dest: collection}
additional_build_steps:
  prepend_base:
    - RUN apt-get update && apt-get install -y --no-install-recommends openssh-client openssl sshpass git

---
namespace: muster
name: hpc
version: 0.1.0
readme: README.md
authors:
  - Muster maintainers
description: Builds and runs HPC clusters without ending anyone's job.
license:
  - GPL-3.0-or-later
tags: [hpc, slurm, pbs, gridengine, azure, cluster, linux, infrastructure]
repository: https://example.org/muster/hpc
build_ignore:
  - .*
  - "*.tar.gz"
  - Makefile
  - ansible.cfg
  - collections
  - context
  - execution-environment.yml
  - extensions
  - inventories/lab
  - playbooks/collections
  - pyproject.toml
  - requirements.lock
  - site.yml
  - tests

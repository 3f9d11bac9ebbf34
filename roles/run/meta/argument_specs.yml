---
argument_specs:
  main:
    short_description: The tasks of every playbook and role (private)
    description: Private to this collection. It may change or go in any release.
    options:
      muster_job: {description: The job's name., type: str, required: true}
      muster_families: {description: The only families to describe. By default all., type: list, elements: str}

---
argument_specs:
  main:
    short_description: Install the site's packages, by group
    description:
      - For every host that is in one of Muster's groups. No package is upgraded or removed.
    options:
      cluster_packages:
        description:
          - By inventory group, such as C(all) or C(slurm_compute), the names of the packages that its hosts get.
          - A compute node takes no job while it lacks one.
        type: dict

---
argument_specs:
  main:
    short_description: The playbook verify
    options:
      user: {description: "For C(verify). Whose jobs they are. By default the first of C(cluster_users), or else of the directory's accounts.", type: str}
      nodes: {description: "For C(verify). A host list as Slurm prints it, or groups. By default every compute node.", type: raw}
      module: {description: For C(verify). One of the site's modules that must load too., type: str}
      account: {description: For C(verify). The account to charge. By default the user's own., type: str}
      reservation: {description: For C(verify). A reservation to run in., type: str}
      wait_timeout: {description: "For C(verify). How many seconds each round of jobs waits for its turn.", type: int, default: 600}

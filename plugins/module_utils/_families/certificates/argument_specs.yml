---
argument_specs:
  main:
    short_description: The cluster's certificate authority, and each host's certificate
    description:
      - It applies by itself to a cluster that has C(slurm_rest), C(telemetry), C(apps) or an autoscaled Slurm.
      - Variables are read from the scheduler's head, except where they say otherwise. None is required.
    options:
      certificates_authority:
        description: Your own authority's certificate in PEM, followed by those above it up to the root. By default one is made.
        type: str
      certificates_authority_key:
        description: Its key in PEM, from Vault, with no password.
        type: str
        no_log: true
      certificates_names:
        description: Each host's own. Further names and addresses by which clients reach it.
        type: list
        elements: str
        default: []
      certificates_port:
        description: The port on which the head renews certificates.
        type: int
        default: 6822

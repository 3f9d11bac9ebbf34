---
argument_specs:
  main:
    short_description: The playbooks drain, resume and remove
    options:
      nodes: {description: "For C(drain), C(resume) and C(remove). A host list as Slurm prints it, or groups.", type: raw}
      node_names: {description: In its place. A host list of nodes that have left the inventory., type: raw}
      scheduler: {description: "Whose those are if there are several, such as V(slurm) or V(pbs).", type: str}
      reason: {description: For C(drain) and C(remove). Why., type: str}
      wait: {description: For C(drain) and C(resume). Whether to wait until they are empty or respond., type: bool}
      wait_timeout: {description: "For C(drain), C(resume) and C(remove). The longest wait in seconds.", type: int, default: 600}
      force: {description: For C(remove). Whether to cancel the jobs that run there or require the node., type: bool}
      override_drain: {description: For C(resume). Whether to lift anyone's drain., type: bool}

---
argument_specs:
  main:
    short_description: The playbook maintenance
    options:
      step:
        description: For C(maintenance). What to do. V(announce) also moves a window that exists.
        type: str
        choices: [list, announce, cancel, close]
        default: list
      window: {description: For C(maintenance). The window's name., type: str, default: maintenance}
      start: {description: "For C(maintenance). V(now), or a time on the controller's clock such as V(2030-01-31T08:00).", type: str}
      duration: {description: For C(maintenance). Such as V(90m) or V(8h) or V(2d)., type: str}
      nodes: {description: "For C(maintenance). A host list or groups. By default every compute node.", type: raw}
      message: {description: For C(maintenance). What users are told beside the times., type: str}
      accept_waiting:
        description: For C(maintenance). Whether to go on though jobs would wait from now until the window is closed.
        type: bool
        default: false

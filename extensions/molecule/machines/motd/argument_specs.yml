---
argument_specs:
  main:
    short_description: Greet users
    options:
      motd_text: {description: The greeting., type: str, default: Welcome}

from stand_ins.rehearsal import shadow  # noqa: F401

"""Stands in for Microsoft HPC Pack: its head node, its Linux node manager and that one's installer, traps included."""

"""The collection's version, for hosts, which have no galaxy.yml."""

from __future__ import annotations

VERSION = "0.1.0"

"""Figures as people say them, and as sbatch takes them."""

from __future__ import annotations

import math
from datetime import datetime


def duration(seconds: float) -> str:
    days, hours, minutes = int(seconds // 86400), int(seconds % 86400 // 3600), int(seconds % 3600 // 60)
    parts = [f"{number} {unit}" for number, unit in ((days, "d"), (hours, "h"), (minutes, "min")) if number]
    return " ".join(parts[:2]) or f"{seconds:.0f} s"


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")


def size(megabytes: float) -> str:
    return f"{megabytes / 1024:.1f} GB" if megabytes >= 1024 else f"{megabytes:.0f} MB"


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def time_option(seconds: float) -> str:
    days, minutes = divmod(math.ceil(seconds / 60), 1440)
    return f"{f'{days}-' if days else ''}{minutes // 60:02}:{minutes % 60:02}:00"


def memory_option(megabytes: float) -> str:
    return f"{math.ceil(megabytes / 1024)}G" if megabytes > 4096 else f"{math.ceil(megabytes / 100) * 100}M"

"""The arguments of `read_study` as `run.json` stores them, to read the study again."""

import os
from typing import Any

OWN_GROUPS, NO_GROUPS = "gid", "none"
IN_MEMORY = {"in_memory": True}
NOT_FILES = ("region", "population_column")


def recorded(name: str, value: Any) -> Any:
    """Paths become absolute, and data that has no file becomes `IN_MEMORY`."""
    if name == "groups" and str(value) in (OWN_GROUPS, NO_GROUPS):
        return OWN_GROUPS if str(value) == OWN_GROUPS else None
    if value is None or name in NOT_FILES:
        return value if value is None else str(value)
    if isinstance(value, str | os.PathLike):
        path = os.path.abspath(os.path.expanduser(value))
        # Piped positions have no fingerprint, so a run must not resume on their name alone.
        return IN_MEMORY if name == "variant_positions" and not os.path.isfile(path) else path
    if isinstance(value, list | tuple):
        return [str(item) if name == "samples" else recorded(name, item) for item in value]
    return IN_MEMORY

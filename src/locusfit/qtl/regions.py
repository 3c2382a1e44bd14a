"""The meaning of `--region`."""

import re

from locusfit.errors import InputError


def parse_region(region: str | None) -> tuple[str, int, int] | None:
    """The chromosome, and the first and last base."""
    if region is None:
        return None
    match = re.fullmatch(r"([^:]+)(?::(\d{1,15})-(\d{1,15}))?", re.sub(r"[,\s]", "", str(region)))
    if not match or (match[2] and int(match[2]) > int(match[3])):
        raise InputError(
            f"--region must look like chr22 or chr22:16000000-18000000, not {region!r}."
        )
    return match[1], int(match[2] or 0), int(match[3] or 10**15)

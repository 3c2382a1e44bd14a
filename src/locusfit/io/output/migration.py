"""Brings the record of a folder that an earlier release wrote up to the current format."""

from typing import Any

ADJUSTED_SLOPES = "slopes_of_adjusted_scores"


def migrated(record: dict[str, Any]) -> dict[str, Any]:
    """The tables keep their numbers. Where those mean something else today, the record says so."""
    if record["format_version"] < 2 and record["command"] in ("cis", "trans", "train"):
        record["options"] = {"kinship": "none", **record.get("options", {})}
        record["findings"] = [{"kind": "result", "message": m} for m in record.get("findings", ())]
        # Undoing this scale takes the phenotypes, which the folder does not hold.
        record[ADJUSTED_SLOPES] = True
    if record["format_version"] < 2 and record["command"] == "motifs":
        record["options"] = {"threshold": 0.8, "features": "matches", **record.get("options", {})}
    return record | {"format_version": max(record["format_version"], 2)}

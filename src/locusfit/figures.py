"""Lets a result's `.plot()` reach the drawing layer above it, which loads only when asked."""

import importlib
from typing import Any


def draw(function: str, *args: Any, **options: Any) -> Any:
    """Call `module.function` of `locusfit.report`."""
    module, name = function.rsplit(".", 1)
    return getattr(importlib.import_module(f"locusfit.report.{module}"), name)(*args, **options)

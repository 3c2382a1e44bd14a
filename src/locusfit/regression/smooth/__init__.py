"""Local smoothers: LOESS and kernel regression."""

"""Runs every simulation in this folder, and fails if any does."""

import subprocess
import sys
from pathlib import Path

scripts = sorted(
    path for path in Path(__file__).parent.glob("[a-z]*.py") if "__main__" in path.read_text()
)
failed = []
for script in scripts:
    print(f"\n## {script.stem}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"validation.{script.stem}"]).returncode:
        failed.append(script.stem)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)

"""Where the project's parts are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ROCEGATE_BUILD", ROOT / "build")).resolve()
ROCEGATE = BUILD / "app" / "rocegate"
PROBE = BUILD / "app" / "rocegate-probe"

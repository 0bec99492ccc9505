"""What the package's tests share. KILN_TEST_BUILD names kiln's build."""

import os
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["KILN_TEST_BUILD"]).resolve()


def main():
    """In a folder and with a cache of their own. Exits with 77 if a test was skipped."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["KILN_CACHE_DIR"] = f"{folder}/cache"
        if (BUILD / "toolkits/13.0").exists():
            os.environ["KILN_NVRTC"] = str(BUILD / "toolkits/13.0")
        result = unittest.main(exit=False, verbosity=2).result
    sys.exit(1 if not result.wasSuccessful() else 77 if result.skipped else 0)

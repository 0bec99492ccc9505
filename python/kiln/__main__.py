"""Starts the kiln program."""

import os
import subprocess
import sys

from ._library import PROGRAM


def main() -> None:
    command = [str(PROGRAM), *sys.argv[1:]]
    if sys.platform == "win32":  # where exec would give the console back at once
        sys.exit(subprocess.call(command))
    os.execv(PROGRAM, command)


if __name__ == "__main__":
    main()

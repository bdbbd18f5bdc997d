"""`python -m pragmax.tools` is the `pragmax` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())

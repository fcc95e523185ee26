"""`python -m navmatch`."""

import sys

from navmatch.cli import main

if __name__ == "__main__":
    sys.exit(main())

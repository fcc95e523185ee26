"""Run navmatch from a checkout: `python cli.py match live.png ref.tif`."""

import sys

from navmatch.cli import main

if __name__ == "__main__":
    sys.exit(main())

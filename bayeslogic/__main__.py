"""``python -m bayeslogic``."""

import sys

from bayeslogic.cli import main

if __name__ == "__main__":
    sys.exit(main())

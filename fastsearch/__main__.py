"""`python -m fastsearch` is the `fastsearch` command."""

import sys

from fastsearch.cli import main

sys.exit(main())

"""`python -m hedgerow` is the `hedgerow` command."""

import sys

from hedgerow.cli import main

sys.exit(main())

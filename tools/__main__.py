"""`python -m demitasse.tools` is the `demitasse` command."""

import sys

from .main import main

sys.exit(main())

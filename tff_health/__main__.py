import sys

from tff_health.cli import main

sys.exit(main())

import sys

from drowsyd_depot.cli import main

sys.exit(main())

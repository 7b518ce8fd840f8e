"""python -m drowsyd"""

from drowsyd.cli import main

raise SystemExit(main())

import sys

from mrlr_cvx.cli import main

sys.exit(main())

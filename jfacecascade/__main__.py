import sys

from jfacecascade.cli import main

sys.exit(main())

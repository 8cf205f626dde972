import sys

from jfacecascade.cli.main import main

sys.exit(main())

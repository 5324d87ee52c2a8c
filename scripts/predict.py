"""Run `streamrbf predict` with this script's arguments."""

import sys

from streamrbf.cli import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]], prog_name="streamrbf")

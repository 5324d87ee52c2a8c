"""`python -m streamrbf` is the `streamrbf` command."""

from streamrbf.cli import main

if __name__ == "__main__":
    main(prog_name="streamrbf")

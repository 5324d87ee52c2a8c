"""Measure streamrbf beside its peers, and print Markdown tables. See `--help`."""

from benchmarks.commands import main

if __name__ == "__main__":
    main()

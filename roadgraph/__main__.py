"""Run the command line as ``python -m roadgraph``."""

from roadgraph.cli.app import main

if __name__ == "__main__":
    main()

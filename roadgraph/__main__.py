"""Run the command line as ``python -m roadgraph``."""

from roadgraph.cli.app import run

if __name__ == "__main__":
    run()

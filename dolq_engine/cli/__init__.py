"""The command line. Its modules import the engine inside commands, to keep `--help` quick."""

"""The commands. `main.py` parses the arguments; a command's own module, and all that is heavy, loads after that."""

"""A net's parameters in memory and in files."""

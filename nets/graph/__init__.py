"""A net as a graph of steps: building it from a description, and what follows from its shape."""

"""The base of layers whose state from pass to pass is not an array of floats."""

from .node import Node


class Stateful(Node):
    """A solver saves the state in its snapshots, and before each iteration, in case that has to be undone."""

    def save_state(self) -> bytes | None:
        """The state that the next pass starts from, or None if the layer has none."""
        raise NotImplementedError

    def load_state(self, state: bytes | None) -> None:
        """Go back to a saved state. With None, the net is resuming from a snapshot that has none for this layer."""
        raise NotImplementedError

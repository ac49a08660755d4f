"""A solver's settings: checking them, defaults, and the nets that they name."""

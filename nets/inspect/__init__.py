"""Looking at a net without training it: checking, timing, and made-up inputs."""

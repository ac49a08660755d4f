"""The folder of a training run, and what is written there as it goes."""

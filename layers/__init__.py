"""Blobs, and what each type of layer computes. Exports no classes: pycaffe gives these names to NetSpec."""

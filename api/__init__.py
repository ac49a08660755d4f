"""The rest of pycaffe's interface, and other formats."""

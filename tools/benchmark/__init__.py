"""The comparison with PyTorch behind `demitasse bench`."""

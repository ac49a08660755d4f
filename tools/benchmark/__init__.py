"""The measurements behind `demitasse bench`, `time` and `scale`."""

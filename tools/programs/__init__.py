"""Caffe's own programs, under their names and with their flags. `demitasse caffe-root` lays them out."""

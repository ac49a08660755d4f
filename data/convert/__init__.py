"""Writing data sets: databases from images, IDX and CIFAR files, their means, and HDF5 output."""

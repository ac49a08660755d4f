"""Translations between our schema and those of older Caffe, Intel Caffe and LIBXSMM GxM."""

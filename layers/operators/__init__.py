"""Tensor operators with declared types. Caffe has none of them but Tile."""

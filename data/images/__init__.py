"""Decoding images, and all that transform_param does to them."""

"""Vector code generated for exact shapes. Knows shapes, layouts and pointers; never a layer or a message."""

"""Matrix products: one micro-kernel for each way that processors multiply, behind one interface."""

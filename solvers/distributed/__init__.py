"""What ranks exchange in a step, and what they must agree on."""

"""Methods that transform proportions, counts or ranks."""

"""From loose outlines to tables, lattices and addresses."""

"""Single tables with rendered faults and look-alikes, from which the pattern net learns."""

"""A simulated plant as a thermal camera sees it."""

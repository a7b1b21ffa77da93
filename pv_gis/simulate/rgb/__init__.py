"""A simulated plant as an RGB camera sees it."""

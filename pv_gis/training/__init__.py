"""Training. Nothing on the path of an inspection imports this package."""

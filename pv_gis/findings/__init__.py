"""Building, grading and picturing the things to act on."""

"""Side-by-side timings against other libraries: `python -m bench --help`."""

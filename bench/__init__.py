"""The benchmark. Run `make bench`, or `python -m bench --help` for the options."""

"""The built-in scalar functions, a file per family. `signatures.py` says how to write one."""

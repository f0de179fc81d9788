"""Operators: the state and the rules of windows, joins and tables. They have no clock and no IO.

"The loop" in this package is the code that `compile` generates. It handles the usual row itself, by
reading and writing an operator's attributes, and calls the operator for all other rows.
"""

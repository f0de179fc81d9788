"""The planner: it resolves names, checks types, and turns a statement into an action.

Start at `steps.py`, which defines the plan of a query, and `terms.py`, which defines its
expressions.
"""

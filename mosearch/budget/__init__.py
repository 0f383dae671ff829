"""Keeping a budget: clock.py measures, and plan.py plans by pure functions. No torch."""

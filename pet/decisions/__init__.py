"""Costs, policies, capacity and ranking."""

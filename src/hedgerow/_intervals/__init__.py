"""Intervals around a point forecast."""

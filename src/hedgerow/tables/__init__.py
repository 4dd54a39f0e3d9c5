"""Dataframes and files, to arrays and back."""

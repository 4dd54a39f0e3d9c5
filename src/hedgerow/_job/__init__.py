"""A combination that lasts: its settings, what it has learned, and the rows it remembers."""

"""How a run did, in numbers."""

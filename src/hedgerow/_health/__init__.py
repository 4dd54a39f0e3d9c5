"""Whether a job is well, and why it forecast what it did: monitors, status and explanations."""

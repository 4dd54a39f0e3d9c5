"""Forecast hubs in the hubverse format."""

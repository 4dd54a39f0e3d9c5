"""The best one could have done, knowing every outcome beforehand."""

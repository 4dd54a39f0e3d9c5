"""The compiled core: one loop that issues and settles rows for any learner."""

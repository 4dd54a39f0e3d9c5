"""What `hedgerow` exports: the ways in, and what they return."""

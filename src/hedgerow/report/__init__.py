"""A run as words, figures and a page. Everything here reads a `View`, and loads on demand."""

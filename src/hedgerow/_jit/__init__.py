"""The machinery that compiles records and steps. Only this folder knows Numba's internals."""

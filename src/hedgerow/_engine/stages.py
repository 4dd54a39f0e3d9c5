"""The stages of settling a row, and what else lets threads share one pool (`relay.py`).

On one thread, a row goes through all its stages before the next begins. In a relay, each stage
still takes the rows in order, but may be many rows ahead of the stage after it. For both to give
the same bits:

- of the stages, one at most reads or writes a kept field. What the others need comes through the
  row's ticket or scratch;
- only the first stage refuses a row;
- once a pool has made a forecast at some position, issuing more there writes nothing that the pool
  or the position keeps, until a row settles.

A record that cannot promise the last sets `needs_order`. Each stage is one bit of `Call.stages`.
"""

STAGES = 4
ALL_STAGES = 2**STAGES - 1
# Fitting the corrections is half the work, so they are dealt out over two stages.
ASSESS, FIT_ODD, FIT_EVEN, LEARN = (1 << stage for stage in range(STAGES))

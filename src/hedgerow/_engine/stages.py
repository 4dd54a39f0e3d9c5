"""The stages of an event, which let threads work on the rows of one pool at once.

On one thread, an event goes through all its stages before the next begins. In a relay (`relay.py`),
each stage still takes the rows in order, but may be many rows ahead of the stage after it. For both
to give the same bits:

- a kept field is written in one stage of issuing at most, and in one of settling;
- other stages of the same action do not read it, unless it only changes for a round's first row,
  in an earlier stage. Whatever else they need comes through the row's ticket or scratch;
- only the first stage refuses a row.

Each stage is one bit of `Call.stages`.
"""

STAGES = 4
ALL_STAGES = 2**STAGES - 1

READ, WEIGH, CORRECT, PUBLISH = (1 << stage for stage in range(STAGES))
# Fitting the corrections is half the work of settling, so they are dealt out over two stages.
ASSESS, FIT_ODD, FIT_EVEN, LEARN = (1 << stage for stage in range(STAGES))

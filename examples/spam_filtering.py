"""Several spam filters' probabilities as one, message by message, while spammers change tactics.

``python examples/spam_filtering.py [FILE]``. The file has columns time, y (1 for spam) and each
filter's probability of spam. Without one, a stream of messages is simulated.
"""

import argparse

import numpy as np
import polars as pl

import hedgerow as hr

MESSAGES = 4000
# Losing good mail is worse than seeing spam, so a message is blocked only above this probability.
BLOCK_ABOVE = 0.9


def simulate(seed=0):
    """Each filter weighs its own evidence. Halfway through, spammers learn to dodge the words."""
    random = np.random.default_rng(seed)
    spam = random.random(MESSAGES) < 0.4
    later = np.arange(MESSAGES) >= MESSAGES // 2

    def probability(believed, real):
        evidence = random.normal(np.where(spam, real, -real))
        return np.round(1 / (1 + 1.5 * np.exp(-2 * believed * evidence)), 4)

    listed = random.random(MESSAGES) < np.where(spam, 0.6, 0.01)
    filters = {
        "words": probability(1.8, np.where(later, 0.5, 1.8)),
        "headers": probability(1.1, 1.1),
        "links": probability(1.5, np.where(later, 1.5, 0.7)),
        "blocklist": listed.astype(float),  # says exactly 0 or 1, and is often wrong
    }
    return pl.DataFrame({"time": np.arange(MESSAGES), "y": spam.astype(int), **filters})


def main(path=None):
    result = hr.combine(path or simulate(), loss="log")
    print(result, f"\n\nBlocking above {BLOCK_ABOVE}:{'spam caught':>16}{'good mail lost':>16}")
    for name in ["hedgerow", *result.experts]:
        blocked = result.table.filter(pl.col(name) > BLOCK_ABOVE)["y"]
        print(f"  {name:20}{(blocked == 1).sum():13}{(blocked == 0).sum():16}")

    # The mail server goes on from the backtest, one message at a time.
    live = result.combiner
    chance = live.predict(dict.fromkeys(result.experts, 0.95))
    print(f"\nA message that every filter puts at 95% is spam with probability {chance:.1%}.")
    live.update(1)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?")
    main(parser.parse_args().path)

"""Plot the experiments of "Follow the Leader If You Can, Hedge If You Must".

Usage: python examples/follow_the_leader.py [PICTURE.png]

The four two-expert sequences are those of de Rooij, van Erven, Grünwald and Koolen (2014); the
fifth is four biased coins. The last panel shows why no single learning rate will do.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import hedgerow as hr

ROUNDS = 1000
RULES = {
    "Follow the Leader": (hr.FollowTheLeader(), "#000000", ":"),
    "Hedge, rate 1": (hr.Hedge(eta=1), "#999999", "-"),
    "Hedge, safe rate": (hr.Hedge(horizon=ROUNDS), "#E69F00", "-"),
    "CBMS": (hr.CBMS(), "#009E73", "--"),
    "Hazan-Kale, tuned in hindsight": (hr.HazanKale(eta="hindsight"), "#CC79A7", "--"),
    "NormalHedge": (hr.NormalHedge(), "#56B4E9", "-."),
    "AdaHedge": (hr.AdaHedge(), "#0072B2", "-"),
    "FlipFlop": (hr.FlipFlop(), "#D55E00", "-"),
}


def tracking(first, lead):
    """Two experts, whose difference in total loss follows `lead(t)` as closely as it can."""
    losses, difference = [first], first[0] - first[1]
    for t in range(2, ROUNDS + 1):
        losses.append((1, 0) if difference < lead(t) else (0, 1))
        difference += losses[-1][0] - losses[-1][1]
    return np.array(losses, float)


def sequences():
    coins = np.random.default_rng(0).random((ROUNDS, 4)) < [0.1, 0.2, 0.3, 0.4]
    return {
        "The leader always loses next": tracking((0.5, 0), lambda t: 0),
        "The leader never changes": tracking((1, 0), lambda t: 1.5),
        "The lead grows slowly": tracking((1, 0), lambda t: t**0.4),
        "The lead grows quickly": tracking((1, 0), lambda t: t**0.6),
        "Four biased coins": coins.astype(float),
    }


def plot_regrets(axes, title, losses):
    finals = []
    for name, (rule, colour, style) in RULES.items():
        regret = hr.allocate(losses, rule).regret
        # Losses alternate, so the regret zigzags; the mean of neighbouring rounds shows its trend.
        axes.plot(
            (regret[1:] + regret[:-1]) / 2,
            style,
            color=colour,
            label=name,
            zorder=3 - len(finals) / 9,
        )
        finals.append(regret[-1])
    # Regret that grows linearly may leave the picture.
    axes.set_ylim(0, 1.15 * max(final for final in finals if final < ROUNDS / 20))
    axes.set(title=title, xlabel="round", ylabel="regret")


def plot_rates(axes, tables):
    rates = np.geomspace(1e-3, 1e2, 100)
    for title, losses in tables.items():
        regrets = [hr.allocate(losses, hr.Hedge(eta=rate)).regret[-1] for rate in rates]
        axes.semilogx(rates, regrets, label=title, linewidth=1.4)
    axes.set(title="Hedge at each fixed rate", xlabel="rate", ylabel="final regret", ylim=(0, 125))
    axes.legend(fontsize="x-small", loc="upper right", framealpha=1)


def draw():
    figure, tables = Figure(figsize=(13, 7.5), layout="constrained"), sequences()
    *panels, last = figure.subplots(2, 3).flat
    for axes, (title, losses) in zip(panels, tables.items(), strict=True):
        plot_regrets(axes, title, losses)
    plot_rates(last, tables)
    lines, names = panels[0].get_legend_handles_labels()
    figure.legend(lines, names, loc="outside lower center", ncols=4, frameon=False)
    return figure


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "follow_the_leader.png"
    draw().savefig(path, dpi=110)
    print(f"Wrote {path}")

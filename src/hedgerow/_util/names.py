"""The names of the columns that hedgerow adds."""

OUTPUT = "hedgerow"
OFFSET = f"{OUTPUT}-offset"


def band_name(quantile: float) -> str:
    """The output column for a quantile, as Nixtla would name it."""
    level = f"{abs(200 * quantile - 100):.10g}"
    return OUTPUT if level == "0" else f"{OUTPUT}-{'lo' if quantile < 0.5 else 'hi'}-{level}"

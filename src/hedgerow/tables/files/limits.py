"""How large an input file may be. A table is held in memory, so larger ones are refused."""

from hedgerow.errors import HedgerowError

MAX_BYTES = 4 << 30
MAX_CELLS = 500_000_000
MAX_COLUMNS = 20_000
MAX_LINE = 1 << 20
MAX_WORKBOOK_BYTES = 512 << 20
MAX_WORKBOOK_CELLS = 20_000_000

# Tables of numbers pack about 3 to 1, and repetitive ones 30 to 1.
MAX_PACKING = 200
_ANY_PACKING_BELOW = 32 << 20


def check_bytes(size: int, packed_size: int | None = None, most: int | None = None) -> None:
    """Refuse `size` bytes, which were unpacked from `packed_size` if that is given."""
    most = most or MAX_BYTES
    if size > most:
        raise HedgerowError(f"it is larger than the limit of {most >> 20:,} MiB. Split it.")
    if packed_size is not None and size > max(MAX_PACKING * packed_size, _ANY_PACKING_BELOW):
        raise HedgerowError(f"it unpacks to more than the limit of {MAX_PACKING} times its size.")


def check_shape(rows: int, columns: int, most: int | None = None) -> None:
    """Refuse a table with too many columns or cells."""
    most = most or MAX_CELLS
    if columns > MAX_COLUMNS:
        raise HedgerowError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if rows * columns > most:
        raise HedgerowError(
            f"it spans {rows:,} rows by {columns:,} columns, and the limit is {most:,} cells."
        )

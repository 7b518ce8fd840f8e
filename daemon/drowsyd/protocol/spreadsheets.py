"""Keeps text in a CSV file from being evaluated by a spreadsheet."""

_FORMULA_PREFIXES = frozenset("=+-@\t\r")


def escape_formula(cell: object) -> object:
    """Prefix a string that a spreadsheet would read as a formula with an apostrophe."""
    return f"'{cell}" if type(cell) is str and cell.lstrip(" ")[:1] in _FORMULA_PREFIXES else cell

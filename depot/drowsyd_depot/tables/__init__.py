"""The tables that the API lists and that CSV files export, with each role's view of them."""

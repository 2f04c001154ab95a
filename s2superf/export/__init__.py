"""From solved layers to COGs, items, styles, the table and the report."""

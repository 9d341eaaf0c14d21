"""`Table`, and its parts: the files, their columns, their cells and the images they name."""

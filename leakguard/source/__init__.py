"""A file becomes cells of plain Python, with their positions."""

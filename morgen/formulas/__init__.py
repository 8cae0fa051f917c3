"""Print a problem as mathematics: text, LaTeX, Markdown and SymPy."""

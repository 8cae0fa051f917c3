"""`fit`: from its arguments, through the search and a method, to its result."""

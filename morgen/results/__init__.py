"""What is done with fits: comparing, saving and loading them, and writing their tables."""

"""What can be shown of a graph. Nothing here guesses: it knows no table of sizes, and no name."""

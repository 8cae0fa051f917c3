"""Arrays, weights, labels, starts and bounds, each checked once."""

"""The most frequent element of each slice."""

"""Elements in groups: finding the groups, bringing their members together, and ranking those."""

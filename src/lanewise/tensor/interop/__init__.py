"""Other libraries' arrays, and other devices."""

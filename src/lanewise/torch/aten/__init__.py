"""ATen's operators as Lanewise's: what the backend, the importer and `accelerate` share."""

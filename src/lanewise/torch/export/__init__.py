"""Imports models through `torch.export`."""

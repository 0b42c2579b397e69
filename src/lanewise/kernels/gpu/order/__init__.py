"""Sorting, selection and modes on a GPU, with the keys and rules of the CPU's."""

"""Convolutions whose results have their channels last, and whose lanes run along those."""

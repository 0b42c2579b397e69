"""The errors that a user's mistake raises. Each is also the built-in one would expect."""


class LanewiseError(RuntimeError):
    """Base of every error that Lanewise raises on purpose."""


class ShapeError(LanewiseError, ValueError):
    """Sizes or ranks do not fit the operator, or each other."""


class NamingError(LanewiseError, ValueError):
    """A dimension name is unknown, repeated or clashes with another."""


class DTypeError(LanewiseError, TypeError):
    """An argument has a type or dtype that the operator does not take."""


class ArgumentError(LanewiseError, ValueError):
    """An argument has the right type and a wrong value."""


class BoundsError(LanewiseError, IndexError):
    """An index or a dim is out of range."""


class ScalarOverflowError(LanewiseError, OverflowError):
    """A Python number does not fit the dtype that must hold it."""


class ZeroDivisorError(LanewiseError, ZeroDivisionError):
    """An integer was divided by zero."""


class WriteError(LanewiseError, ValueError):
    """A write was refused because it would be lost or would have no single result."""


class TracingError(LanewiseError, TypeError):
    """A traced function did something that a compiled program cannot repeat."""


class DeviceError(LanewiseError):
    """A device or its driver is missing or has failed, or tensors are on different devices."""


class OutOfMemoryError(DeviceError, MemoryError):
    """A GPU has no room for a tensor."""


class UnsupportedError(LanewiseError, NotImplementedError):
    """No kernel or conversion exists for what was asked."""


class FormatError(LanewiseError, ValueError):
    """A saved program is damaged, invalid, or from a newer version."""


class NeedsPython(TracingError):
    """Compiled code could not keep a function's meaning. A call runs it uncompiled instead."""


class GuardFailed(Exception):
    """A size that came from data is not as the trace assumed. The call has written nothing."""


class CompilerBugError(Exception):
    """Lanewise broke one of its own invariants. Never the user's mistake."""

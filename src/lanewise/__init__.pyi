# Written by scripts/write_stubs.py from the operator table. Do not edit.
from lanewise import numpy as numpy
from lanewise.errors import ArgumentError as ArgumentError
from lanewise.errors import BoundsError as BoundsError
from lanewise.errors import DTypeError as DTypeError
from lanewise.errors import DeviceError as DeviceError
from lanewise.errors import FormatError as FormatError
from lanewise.errors import LanewiseError as LanewiseError
from lanewise.errors import NamingError as NamingError
from lanewise.errors import OutOfMemoryError as OutOfMemoryError
from lanewise.errors import ScalarOverflowError as ScalarOverflowError
from lanewise.errors import ShapeError as ShapeError
from lanewise.errors import TracingError as TracingError
from lanewise.errors import UnsupportedError as UnsupportedError
from lanewise.errors import WriteError as WriteError
from lanewise.errors import ZeroDivisorError as ZeroDivisorError
from lanewise.explain import Explanation as Explanation
from lanewise.explain import explain as explain
from lanewise.importer import from_torch as from_torch
from lanewise.ir.dtypes import DType as DType
from lanewise.ir.dtypes import bfloat16 as bfloat16
from lanewise.ir.dtypes import float16 as float16
from lanewise.ir.dtypes import float32 as float32
from lanewise.ir.dtypes import float64 as float64
from lanewise.ir.dtypes import int8 as int8
from lanewise.ir.dtypes import int16 as int16
from lanewise.ir.dtypes import int32 as int32
from lanewise.ir.dtypes import int64 as int64
from lanewise.ir.dtypes import uint8 as uint8
from lanewise.ir.dtypes import uint16 as uint16
from lanewise.ir.dtypes import uint32 as uint32
from lanewise.ir.dtypes import uint64 as uint64
from lanewise.programs.loading import load as load
from lanewise.programs.program import Program as Program
from lanewise.programs.session import Session as Session
from lanewise.runtime.counters import counters as counters
from lanewise.runtime.gpu import empty_cache as empty_cache
from lanewise.runtime.gpu import synchronize as synchronize
from lanewise.runtime.threads import get_num_threads as get_num_threads
from lanewise.runtime.threads import set_num_threads as set_num_threads
from lanewise.tensor.api.sampling import Generator as Generator
from lanewise.tensor.api.sampling import manual_seed as manual_seed
from lanewise.tensor.api.sampling import rand as rand
from lanewise.tensor.api.sampling import rand_like as rand_like
from lanewise.tensor.api.sampling import randint as randint
from lanewise.tensor.api.sampling import randn as randn
from lanewise.tensor.api.sampling import randn_like as randn_like
from lanewise.tensor.api.sampling import randperm as randperm
from lanewise.tensor.control.control_flow import cond as cond
from lanewise.tensor.control.control_flow import scan as scan
from lanewise.tensor.control.control_flow import while_loop as while_loop
from lanewise.tensor.grad import grad as grad
from lanewise.tensor.grad import value_and_grad as value_and_grad
from lanewise.python.jit import jit as jit
from lanewise.tensor.tensor import Tensor as Tensor
from lanewise.tensor.tensor import asarray as asarray
from lanewise.tensor.tensor import tensor as tensor
from lanewise.tensor.api.functions import *

__version__: str
bool: DType
half: DType
float: DType
double: DType
int: DType
long: DType

"""The GPU back ends: one printer of C, and for each of OpenCL and CUDA a dialect and a driver."""

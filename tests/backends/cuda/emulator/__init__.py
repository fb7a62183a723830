"""A GPU made of g++ and NumPy, under the real kernels and the real launch code. docs/cuda.md says what it can see."""

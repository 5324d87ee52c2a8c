"""`Line`: a cache line of 16-bit codes that compiled code handles as one value, in registers.

Numba widens integers to 64 bits, and its own loops over codes are several times slower.
"""

from streamrbf.numerics.compile.codes import *  # noqa: F403

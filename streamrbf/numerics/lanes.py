"""`Lanes`: a cache line of floats that compiled code handles as one value, in vector registers.

That is `WIDTH` doubles, or twice as many singles.

Hot loops are written in `Lanes`, so that they are vectorised by construction and not at the
optimiser's discretion. `+ - * /` work on them, and a plain number fills every lane.
"""

from streamrbf.numerics.compile.lanes import *  # noqa: F403

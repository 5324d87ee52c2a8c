"""`Lanes`: eight floats that compiled code handles as one value, in vector registers.

Hot loops are written in `Lanes`, so that they are vectorised by construction and not at the
optimiser's discretion. `+ - * /` work on them, and a plain number fills every lane.
"""

from streamrbf.numerics.compile.lanes import *  # noqa: F403

"""The most that a learner takes on. Past these it refuses, before it allocates."""

MAX_UNITS = 4096  # NGnet units
MAX_WEIGHTS = 20_000  # unknowns in one linear system: centres, or rows of an exact solve
MAX_STATE_BYTES = 4 * 2**30


def check_bytes(n_floats: int, what: str, remedy: str) -> None:
    if 8 * n_floats > MAX_STATE_BYTES:
        raise ValueError(
            f"{what} would need {8 * n_floats / 2**30:,.1f} GiB, past the limit of "
            f"{MAX_STATE_BYTES / 2**30:.0f} GiB: {remedy}"
        )


def check_system(n_weights: int, what: str, remedy: str) -> None:
    if n_weights > MAX_WEIGHTS:
        raise ValueError(
            f"{what} has {n_weights:,} unknowns and would need "
            f"{8 * n_weights**2 / 2**30:,.1f} GiB; the limit is {MAX_WEIGHTS:,} unknowns: {remedy}"
        )

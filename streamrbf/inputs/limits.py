"""The most that a model takes on. Past these it refuses, before it allocates."""

MAX_FEATURES = 500  # that have columns of their own
MAX_TARGETS = 200
MAX_DENSE = 4096  # columns of a frame or an array, where numbers can be hashed
MAX_ENTRIES = 100_000  # of a dict, a list of tags or a row of a sparse matrix
MAX_CHARACTERS = 1_000_000


def check_columns(n_features: int, n_targets: int) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"{n_features} features are past the limit of {MAX_FEATURES}: select fewer, or drop "
            "identifiers. Regressor and Classifier take more, if they are numbers"
        )
    if n_targets > MAX_TARGETS:
        raise ValueError(
            f"{n_targets} targets are past the limit of {MAX_TARGETS}: split them between models"
        )


def check_dense(n_columns: int) -> None:
    if n_columns > MAX_DENSE:
        raise ValueError(
            f"{n_columns} columns are past the limit of {MAX_DENSE}: select fewer or, if they are "
            "mostly zeros, give a SciPy sparse matrix"
        )


def check_entries(n_entries: int) -> None:
    if n_entries > MAX_ENTRIES:
        raise ValueError(
            f"a row has {n_entries:,} entries, past the limit of {MAX_ENTRIES:,}: select fewer, "
            "and leave out zeros"
        )


def check_text(n_characters: int) -> None:
    if n_characters > MAX_CHARACTERS:
        raise ValueError(
            f"a text has {n_characters:,} characters, past the limit of {MAX_CHARACTERS:,}: "
            "shorten it"
        )

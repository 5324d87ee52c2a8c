"""The most columns that a model takes on. Past these it refuses, before it allocates."""

MAX_FEATURES = 500
MAX_TARGETS = 200


def check_columns(n_features: int, n_targets: int) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"{n_features} features are past the limit of {MAX_FEATURES}: select fewer, drop "
            "identifiers, or hash their names (river.preprocessing.FeatureHasher)"
        )
    if n_targets > MAX_TARGETS:
        raise ValueError(
            f"{n_targets} targets are past the limit of {MAX_TARGETS}: split them between models"
        )

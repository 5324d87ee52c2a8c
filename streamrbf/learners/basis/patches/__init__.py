"""A partition of unity: small RBF interpolants on overlapping patches, blended smoothly."""

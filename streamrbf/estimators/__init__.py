"""The public classes: parameters and River's protocols, and nothing numerical."""

"""RBF networks (Broomhead and Lowe), by least squares."""

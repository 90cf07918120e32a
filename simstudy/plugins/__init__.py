"""Finding plugins, reading their options, and naming their content."""

"""R functions as estimators and generators.

`program` reads a study's R files, `process` keeps the R process that runs them, `values` carries
values to and fro, and `functions` calls them. `server.R` and `contents.R` are R's side.
"""

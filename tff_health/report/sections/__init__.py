"""The sections that any run's report may have. One with no data has no parts, and is left out."""

"""The statistics of an audit. They take scores, and know nothing of how those were made."""

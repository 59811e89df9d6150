"""Cross-validation from the sufficient statistics of each fold."""

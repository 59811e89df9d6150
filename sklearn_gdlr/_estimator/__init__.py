"""What the estimators share: parameters, state, messages and the stored format."""

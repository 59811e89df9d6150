"""What the estimators share: parameters, fitted state, messages and the stored format."""

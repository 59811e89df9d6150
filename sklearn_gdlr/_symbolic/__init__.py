"""From a fitted Pipeline to terms in the raw columns, and their text."""

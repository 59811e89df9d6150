"""The data that the tests of the plots draw."""

import pandas as pd

from tests.helpers import generate_linear_data

X, y = generate_linear_data(d=3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])

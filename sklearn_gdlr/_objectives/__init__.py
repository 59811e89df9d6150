"""Cost functions, penalties, and the coordinates in which solvers evaluate them."""

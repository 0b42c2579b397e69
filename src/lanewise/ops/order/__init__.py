"""Order statistics: operators that rank the elements of slices."""

"""Matrix products, and the parts that convolution and attention share with them."""

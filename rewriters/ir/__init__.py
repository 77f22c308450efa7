"""Values, polynomials and tensors: what a front end lowers code to."""

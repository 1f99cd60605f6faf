"""Vector Maxwell in a meta-atom's cell, by high-order edge elements on prisms."""

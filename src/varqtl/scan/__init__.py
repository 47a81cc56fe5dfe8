"""The engine that all analyses share: inputs, the plan of parts, and the walk through them."""

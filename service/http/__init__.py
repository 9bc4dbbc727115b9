"""HTTP itself: middleware, request bodies and problem replies."""

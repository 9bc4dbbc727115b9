"""The routes, one module for each protocol. They only decode requests and encode replies."""

"""A model as ONNX or SQL. `description` says what it computes, and both are written from that."""

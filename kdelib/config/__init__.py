"""The config models and their loader. The JSON Schema and docs/reference.md are made from them."""

"""One reader per file format. Each yields the requested columns as chunks of unparsed values."""

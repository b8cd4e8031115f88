"""All prose and number formatting: captions, methods, named values, translation and escaping."""

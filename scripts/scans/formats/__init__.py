"""One reader for each file format. Each gives an `Opened`, and knows nothing of folders or subjects."""

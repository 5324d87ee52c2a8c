"""Reading tables as people save them: files to rows, and rows to features and targets."""

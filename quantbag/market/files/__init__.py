"""Price files: which files a source stands for, which column holds what, and each ticker's bars."""

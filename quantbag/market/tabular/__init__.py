"""The table reader under every other reader: files to cells, cells to dates and numbers."""

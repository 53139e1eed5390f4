"""Reading price files: bytes to a table (``tables``), headers to fields (``headers``), cells to
values.
"""

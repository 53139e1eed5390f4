"""The table reader under every other reader.

``formats`` turns a file into a ``RawTable``, whose header ``header_row`` finds. ``time_columns``
and ``shape`` find its keys, and ``dates`` and ``numbers`` parse its cells. ``Sheet`` puts these
together for every table that is not a price file; ``market.files`` does so for prices.
"""

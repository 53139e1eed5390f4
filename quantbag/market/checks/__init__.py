"""What loaded bars go through: adjustment for splits and dividends, repairs, and the judging of
large moves.
"""

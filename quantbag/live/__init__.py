"""The scheduled step: the forward record, its signal log, orders, deadlines, schedules
and status.
"""

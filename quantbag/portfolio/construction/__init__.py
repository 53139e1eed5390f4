"""From a rule's choice to target weights. ``steps`` takes the other modules in order."""

"""Cox's proportional hazards."""

"""A trained net at work: its deploy form, its record, predictions and their confusion."""

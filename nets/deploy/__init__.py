"""Using a trained net: its deploy and optimised forms, its record, predictions and their confusion."""

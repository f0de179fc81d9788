"""What all web pages share: their frame, styles, charts and rules."""

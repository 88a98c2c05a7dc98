"""What the formats made of spans share."""

"""What the commands that take pictures share."""

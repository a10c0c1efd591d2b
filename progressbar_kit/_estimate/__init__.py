"""Speed and time left: arithmetic on times that are passed in."""

"""What a bar has measured. `Meter` holds all of it, and nothing here writes any output."""

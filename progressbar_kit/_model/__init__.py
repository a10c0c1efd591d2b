"""What a bar has measured. `Meter` holds it all, behind one lock."""

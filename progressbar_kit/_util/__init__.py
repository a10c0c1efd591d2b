"""What every layer needs: argument checks, safe text, locks and a background thread."""

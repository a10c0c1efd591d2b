"""When events are shown, and where. All writing happens in one background thread."""

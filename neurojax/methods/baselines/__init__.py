"""What each method is set beside. A baseline is a method too, and a config names it alike."""

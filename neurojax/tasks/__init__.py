"""What is asked of a method, what is hidden from it, and how it is scored."""

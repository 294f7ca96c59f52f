"""The annotators' queue: sending tasks, and taking them back."""

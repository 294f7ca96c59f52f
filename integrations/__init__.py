"""Other products that heal-label works with."""

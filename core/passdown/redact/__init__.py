"""The door for outside text: secrets, private spans and control characters stop here."""

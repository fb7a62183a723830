"""The complete backend, in the Array API alone: the definition that the others are tested against."""

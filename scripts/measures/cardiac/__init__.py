"""What holds of a heart and of nothing else. Masks here have the values of `anatomy.HEART`."""

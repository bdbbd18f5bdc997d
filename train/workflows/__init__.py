"""What the commands do from end to end: fine-tune, adapt, evaluate, ensemble and augment."""

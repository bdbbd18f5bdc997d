"""The paper's corpora and surrogate sets: preparing, storing and opening them."""

"""What the paper's Table 5 needs beyond its networks: scikit-learn, and contextual vectors."""

"""What a run leaves on disk: checkpoints, model folders and exports."""

"""What a result came from: code, inputs, environment and GPU."""

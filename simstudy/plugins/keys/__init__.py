"""What a result came from: its options, its code, and what that code read as it ran."""

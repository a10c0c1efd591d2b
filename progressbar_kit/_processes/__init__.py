"""What a bar hears from other processes: a pool's workers, and a distributed job's ranks."""

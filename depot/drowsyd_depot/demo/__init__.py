"""`drowsyd-depot demo`, and the simulated fleet that the benchmark also uses."""

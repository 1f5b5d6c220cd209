"""Gets the replies that a run still lacks, within a budget, and stores each as it arrives."""

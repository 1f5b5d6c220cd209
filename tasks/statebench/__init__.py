"""StateBench (Petty, Merrill and Sabharwal): the trace, its wording, its options and its shortcuts."""

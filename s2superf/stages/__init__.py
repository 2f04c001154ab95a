"""The client's half of each stage: it cuts the plan into tasks, and gathers their records."""

"""Planning, worker pools and progress. Scenarios, candidates and tasks are known by contract."""

"""The GitHub App: a webhook that enqueues jobs, and a worker that runs each in a child process."""

"""What turns the learners' estimates into an answer."""

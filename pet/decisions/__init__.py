"""From probabilities to answers: rankings, cheapest actions, and their results."""

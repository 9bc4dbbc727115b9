"""The grower: from ranked columns and class labels to one tree. `grower` is the way in."""

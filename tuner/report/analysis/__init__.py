"""What is worked out beside the ranking: effects, costs, fronts and problems."""

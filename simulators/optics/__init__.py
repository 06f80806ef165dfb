"""What each detector sees of the specimen."""

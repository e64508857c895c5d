"""What several people's votes add up to: their agreement, their reliability and a consensus."""

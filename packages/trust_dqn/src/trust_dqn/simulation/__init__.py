"""What only an experiment knows: the data, the clients, who attacks, and the reward."""

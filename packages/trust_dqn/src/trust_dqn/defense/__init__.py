"""What a real server can see and do: signals, belief, controllers and aggregation."""

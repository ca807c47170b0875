"""Online policies, and the discrete-event simulation that runs them."""

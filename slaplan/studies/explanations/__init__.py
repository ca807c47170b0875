"""What-if answers from the solver: what each rule costs, when a type enters, and which rules conflict."""

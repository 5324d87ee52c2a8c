"""Category effects: what the labels of each category and calendar slot say of the next."""

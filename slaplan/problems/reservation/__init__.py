"""Reservation: the number of servers, and how many of them are reserved for priority classes."""

"""Tests privacy claims from outside: an aggregator against its declaration, a method against its epsilon."""

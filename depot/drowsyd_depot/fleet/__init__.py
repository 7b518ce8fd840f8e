"""The fleet's vehicles and drivers: enrolment, live status and the roster."""

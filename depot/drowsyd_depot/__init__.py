"""The depot: a Django application that stores and presents the records of a fleet's devices."""
